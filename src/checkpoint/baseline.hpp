#pragma once

#include "checkpoint/tree_changes.hpp"

namespace ironctl {

// Where a session keeps its private copy of a workspace.
struct WorkspaceCopy {
  std::string workspace;
  std::string directory;  // the session's

  [[nodiscard]] std::string tree() const { return directory + "/copy"; }
  // Written last: without it there is no copy.
  [[nodiscard]] std::string baseline() const { return directory + "/baseline"; }
  [[nodiscard]] TreePlace place() const { return TreePlace::of_copy(tree(), workspace); }
};

// What a copy and its workspace last had in common, path by path. The store has the content. The file lists
// every entry as well, so that the copy's changes can be found without the store.
struct Baseline {
  TreeEntry root;
  std::string token;  // tells this copy from a later one in its place
  // It was read from a file of the first format, or the store has lost it. Content was then taken from the
  // copy or the workspace, where either still had it. The other entries have Omission::kLost.
  bool rebuilt = false;

  // The caller of both holds the store's lock on the copy's tree.
  static Baseline load(CheckpointStore& store, const WorkspaceCopy& copy);
  // With a `suffix`, the file is written beside the real one, for the caller to rename.
  void save(CheckpointStore& store, const WorkspaceCopy& copy, std::string_view suffix = {}) const;
};

// Changes each path that is still as the move found it. Does nothing if that copy is gone.
void move_baseline(CheckpointStore& store, const BaselineMove& move);

}  // namespace ironctl
