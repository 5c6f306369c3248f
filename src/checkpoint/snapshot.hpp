#pragma once

#include "checkpoint/store.hpp"
#include "checkpoint/tree_place.hpp"

namespace ironctl {

enum class SnapshotUse {
  // What is too large to keep is not looked at.
  kUndo,
  // Such files get an id all the same, so that no change is missed. Git's objects are left out. In a private
  // copy, what a command has made unreadable is opened up.
  kReview,
};

struct OmittedPath {
  std::string path;
  Omission why;

  auto operator<=>(const OmittedPath&) const = default;
};

struct Snapshot {
  TreeEntry root;
  // What should have been kept, and could not be. Sorted.
  std::vector<OmittedPath> failures;
};

// Reads only what differs from `cache`, an earlier snapshot of the same files, by its stamp. The caller
// holds a lock on the store.
Snapshot take_snapshot(CheckpointStore& store, const TreePlace& place, const TreeEntry& cache,
                       SnapshotUse use, const std::stop_token& stop = {});

// One file or symlink, with its content stored if `omission` is kNone and the limits allow. Absent if it has
// just gone. `path` is from the tree's root.
TreeEntry read_leaf(CheckpointStore& store, int directory, const std::string& name, std::string_view path,
                    Omission omission = Omission::kNone, const std::stop_token& stop = {});

}  // namespace ironctl
