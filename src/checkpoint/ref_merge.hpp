#pragma once

#include "checkpoint/refs.hpp"

namespace ironctl {

// Merges refs by their values. git moves them between loose files and packed-refs whenever it likes, so a
// file that has changed need not mean a ref that has, nor the other way round.
class RefMerge {
 public:
  // Both outlive this.
  RefMerge(CheckpointStore& store, TreeEdit& edit) : store_(store), edit_(edit) {}

  // `changes` lead from the one tree to the other. Where a repository's ref files are no longer as `from` has
  // them, this takes those out, and returns a change for each ref that is still to move, as if it were loose.
  std::vector<TreeChange> take_from(std::vector<TreeChange>& changes, const TreeEntry& from,
                                    const TreeEntry& to);
  // Plans some of those, and returns the conflicts.
  std::set<RelPath> merge(const std::vector<TreeChange>& moves, bool force);

 private:
  // Whether it is a loose ref that holds no id, such as one that names another ref.
  bool is_no_id(const RelPath& path, const TreeEntry& entry);
  void remove_packed(const RelPath& git_dir, const std::set<std::string>& names);

  CheckpointStore& store_;
  TreeEdit& edit_;
  std::map<RelPath, Refs> ours_;  // as take_from() last found them
};

}  // namespace ironctl
