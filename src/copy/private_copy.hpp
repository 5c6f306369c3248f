#pragma once

#include "checkpoint/history.hpp"

namespace ironctl {

// How a snapshot of a private copy differs from the baseline.
struct Review {
  TreeEntry root;
  // Sorted. Of a .git, only the hooks and the config are here. Directories are too.
  std::vector<TreeChange> changes;
  // The rest of each .git.
  std::vector<TreeChange> git_changes;
  // Ignored paths that a command's checkpoint did not look into.
  std::vector<RelPath> unknown;

  // The changes that a patch would have, to which directories come and go with their files.
  [[nodiscard]] std::vector<TreeChange> files() const;
};

// A session's copy of a workspace, opened with its baseline. Until release(), commands in that copy wait.
class PrivateCopy {
 public:
  PrivateCopy(WorkspaceCopy copy, Locations locations);

  [[nodiscard]] const WorkspaceCopy& paths() const { return copy_; }
  [[nodiscard]] const Locations& locations() const { return locations_; }
  [[nodiscard]] CheckpointStore& store() { return store_; }
  [[nodiscard]] History& history() { return history_.value(); }
  [[nodiscard]] const Baseline& baseline() const { return baseline_; }
  [[nodiscard]] TreePlace workspace_place() const {
    return TreePlace::of_workspace(copy_.workspace, locations_);
  }

  // As it is now. Whatever was ever written there is read again, so no write is missed.
  Review review();
  // As a checkpoint left it. Throws if a sync has come since.
  Review review_at(uint64_t checkpoint);
  // Keeps it for review_at(), and returns its id.
  uint64_t keep(const Review& review);
  // After this only the store can be used, and the reviews stay whole.
  void release() { history_.reset(); }

  // For an edit, after which the baseline is to have these changes.
  History::BaselineStep baseline_step(std::vector<TreeChange> changes);

  // What a full apply has left out and said so needs no second warning. Both take all that then differs.
  void set_declined(const std::vector<TreeChange>& files) const;
  [[nodiscard]] bool is_declined(const std::vector<TreeChange>& files) const;

 private:
  Review compare(const TreeEntry& root);

  WorkspaceCopy copy_;
  Locations locations_;
  CheckpointStore store_;
  CheckpointStore::Lock use_;
  std::optional<History> history_;
  Baseline baseline_;
};

// Whether it is in a cache that tools fill as a side effect, such as __pycache__.
bool is_in_cache(const RelPath& path);

// Drops a copy's checkpoints, and its baseline's content. A store that cannot be used is left to a later
// sweep.
void forget_copy(const WorkspaceCopy& copy, const std::string& state);

}  // namespace ironctl
