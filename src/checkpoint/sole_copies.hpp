#pragma once

#include "checkpoint/tree_changes.hpp"

namespace ironctl {

// Finds the files that may be all that is left of something which no checkpoint has: what a command moved,
// copied or packed it into. An undo cannot bring the original back, so it must not remove these.
class SoleCopies {
 public:
  // `place` outlives this.
  explicit SoleCopies(const TreePlace& place) : place_(place) {}

  // `changes` lead from what a command's step left to what it found. Ask about the newest step first.
  std::set<RelPath> among(const std::vector<TreeChange>& changes, const Checkpoint& step);

 private:
  [[nodiscard]] bool is_older_than(const TreeChange& change, int64_t time) const;

  const TreePlace& place_;
  std::set<std::string> destroyers_;  // the tokens of the commands that removed something that was not kept
};

}  // namespace ironctl
