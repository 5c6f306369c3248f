#pragma once

#include "copy/private_copy.hpp"

namespace ironctl {

struct ApplyRequest {
  std::vector<RelPath> paths;  // none for all
  std::optional<uint64_t> at;  // the checkpoint to apply; by default the copy as it is now
  bool commits = false;
  bool skip_ignored = false;
  std::vector<std::string> policy_files;
};

struct ApplyReport {
  // `done` has the copy's changes to files that the workspace now has.
  EditReport edit;
  bool refused = false;  // there were conflicts, so nothing was written
  size_t skipped = 0;    // as git ignores them
  std::vector<std::string> commit_lines;
  std::vector<std::string> unapplied_commits;
};

// The review's changes to files, without those that git ignores.
std::vector<TreeChange> unignored_files(PrivateCopy& copy, const Review& review);

// Merges the copy's changes into the workspace. It may be run again after an interruption: a file that is
// already right counts as done. The caller holds lock_for_editing().
ApplyReport apply_changes(PrivateCopy& copy, const ApplyRequest& request);

}  // namespace ironctl
