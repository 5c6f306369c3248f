#pragma once

#include "copy/private_copy.hpp"

// Carrying commits between a private copy and its workspace, for each repository and submodule in it.
namespace ironctl {

// What holds commits that only the copy has, for people: "main", "a stash", "lib: a detached HEAD".
std::vector<std::string> find_unapplied_commits(PrivateCopy& copy, const Review& review);

struct CommitPlan {
  std::vector<TreeChange> baseline_changes;
  std::vector<std::string> lines;  // on each ref that moves
  std::vector<std::string> notes;
};

// Adds the copy's commits to an edit of the workspace. A branch keeps its name only if it is new or is a
// fast-forward; the rest go below ironctl/SESSION/. HEAD and the index follow the copy's where the user has
// not moved on. `is_allowed` is asked about each repository's directory.
CommitPlan plan_commits_to_workspace(PrivateCopy& copy, const Review& review, TreeEdit& edit,
                                     const std::function<bool(const RelPath&)>& is_allowed);

// Adds to an edit of the copy the commits of one of the workspace's repositories. `now` is its snapshot.
// A branch that has moved on both sides becomes host/BRANCH.
CommitPlan plan_commits_to_copy(PrivateCopy& copy, const Review& review, const TreePlace& workspace,
                                const TreeEntry& now, const RelPath& git_dir, TreeEdit& edit);

}  // namespace ironctl
