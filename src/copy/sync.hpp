#pragma once

#include "copy/private_copy.hpp"

namespace ironctl {

struct SyncReport {
  EditReport edit;  // `done` has nothing of git's own
  std::vector<std::string> commit_lines;
};

// Merges into the copy what has changed in the workspace, but for the `hidden` paths. A file in conflict
// stays as the copy has it, and the rest is done.
SyncReport sync_copy(PrivateCopy& copy, const std::set<HostPath>& hidden);

}  // namespace ironctl
