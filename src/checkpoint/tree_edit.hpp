#pragma once

#include "checkpoint/tree_writer.hpp"

namespace ironctl {

// A plan for changing a tree, made by merging changes into what the tree holds now. It writes nothing.
class TreeEdit {
 public:
  struct Rules {
    // Of permissions, only whether a file is a program is carried over, as git does.
    bool only_execute_bit = false;
    // In a conflict the change wins, if what it replaces can be stored.
    bool force = false;
  };

  TreeEdit(CheckpointStore& store, const TreePlace& place, const TreePlace* source = nullptr)
      : store_(store), writer_(store, place, source) {}

  // As planned so far.
  const TreeEntry& at(const RelPath& path);
  // The names in a directory, as planned so far, with whether each is a directory.
  std::vector<std::pair<std::string, bool>> list(const RelPath& directory);
  // Three ways: what has changed in the tree since a change's `before` stays. `changes` are sorted. Returns
  // the paths at which both cannot be had, and plans nothing for those.
  std::set<RelPath> merge(const std::vector<TreeChange>& changes, const Rules& rules);
  // Whatever is there. False if something else is in the place of a directory above it, or it is one itself.
  bool put(const RelPath& path, const TreeEntry& entry);

  // Has the path among the context of the changes.
  void add_context(const RelPath& path);

  // Sorted. `with_context` adds the directories above and that context, although they stay as they are.
  [[nodiscard]] std::vector<TreeChange> changes(bool with_context = false) const;
  [[nodiscard]] TreeWriter& writer() { return writer_; }

 private:
  struct Slot {
    TreeEntry found;
    TreeEntry planned;
  };

  bool merge_removal(const TreeChange& change, const Rules& rules);
  bool merge_directory(const TreeChange& change, const Rules& rules);
  bool merge_leaf(const TreeChange& change, const Rules& rules);
  std::optional<TreeEntry> merge_text(const TreeChange& change, const TreeEntry& ours);
  // Unless it holds anything but, with `and_empty_ones_below`, such directories.
  bool remove_directory(const RelPath& path, bool and_empty_ones_below);

  CheckpointStore& store_;
  TreeWriter writer_;
  std::map<RelPath, Slot> slots_;
  std::set<RelPath> context_;
};

}  // namespace ironctl
