#pragma once

#include "checkpoint/tree_changes.hpp"
#include "workspace/quarantine.hpp"

namespace ironctl {

// What the quarantine holds of a workspace's files, as a tree in the store with a file for each item.
// Sandboxes see those versions, so they are part of what a command changes, and of what an undo takes back.
class HeldVersions {
 public:
  // Both outlive this. A private copy has none.
  HeldVersions(CheckpointStore& store, const TreePlace& place) : store_(store), place_(place) {}

  // As remember() was last told.
  TreeEntry last();
  void remember(const TreeEntry& root);
  TreeEntry now();
  // The path in the workspace that one of the changes between two such trees is about.
  RelPath path_of(const TreeChange& change);
  // Drops items from the quarantine, and puts others back under their old ids.
  void write(const std::vector<TreeChange>& changes);

 private:
  CheckpointStore& store_;
  const TreePlace& place_;
};

}  // namespace ironctl
