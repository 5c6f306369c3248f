#pragma once

#include "base/path.hpp"
#include "checkpoint/changed_file.hpp"
#include "checkpoint/snapshot.hpp"

// Comparing snapshots, and making one from another.
namespace ironctl {

// A directory has a change of its own if it comes, goes or gets another mode.
struct TreeChange {
  RelPath path;
  TreeEntry before;
  TreeEntry after;

  // As a patch sees it, to which a directory is nothing: "added", "deleted" or "modified".
  [[nodiscard]] std::string_view status() const;
};

// Sorted by path, so a directory comes before what is in it. Caches and hidden paths are left out.
std::vector<TreeChange> compare_trees(CheckpointStore& store, const TreeEntry& before,
                                      const TreeEntry& after);

// With each change turned round.
std::vector<TreeChange> reversed(std::vector<TreeChange> changes);

TreeEntry entry_at(CheckpointStore& store, const TreeEntry& root, const RelPath& path);

// Shows each entry below the root, a directory before what is in it.
void walk_tree(CheckpointStore& store, const TreeEntry& root,
               const std::function<void(const std::string& path, const TreeEntry&)>& visit);

// The tree with each path as `after` has it, and with no stamp there. Missing directories are made. A
// directory keeps its entries, and stays as long as it has any. Nothing is put into an opaque one.
TreeEntry edit_tree(CheckpointStore& store, const TreeEntry& root, const std::vector<TreeChange>& changes);

// For people: a directory is listed only if nothing in it is, with a slash, and each .git as one.
std::vector<ChangedFile> summarize(const std::vector<TreeChange>& changes);

}  // namespace ironctl
