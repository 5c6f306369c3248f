#pragma once

#include "workspace/copy/changes.hpp"

namespace ironctl {

struct FilePatch {
  std::string text;  // in git's form; empty if the change is left out
  size_t added = 0;
  size_t removed = 0;
  bool binary = false;
  // Why it is left out, or what the reader should know.
  std::string remark;
};

// The old content is the workspace's, since the baseline keeps only a hash.
FilePatch make_patch(const WorkspaceCopy& copy, const Change& change);

// "modified src/a.c +3 -1".
std::string summary_line(const Change& change, const FilePatch& patch);

}  // namespace ironctl
