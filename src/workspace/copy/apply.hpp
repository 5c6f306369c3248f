#pragma once

#include "workspace/copy/changes.hpp"

namespace ironctl {

struct Applied {
  std::vector<Change> applied;
  std::vector<RelPath> left_alone;  // protected, and not named
  std::vector<RelPath> conflicts;   // if there are any, nothing was applied
};

// Brings over the changes at or below the `named` paths, or all. It may be run again after an interruption:
// each file is replaced at one stroke, and one that is already right counts as done.
Applied apply_changes(const WorkspaceCopy& copy, const std::vector<RelPath>& named,
                      const std::vector<std::string>& also_protected);

}  // namespace ironctl
