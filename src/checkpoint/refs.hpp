#pragma once

#include "checkpoint/tree_edit.hpp"

// Reading and writing a repository's refs as plain files. No git is run, so no config or hook is obeyed.
namespace ironctl {

constexpr std::string_view kBranchPrefix = "refs/heads/";

// Where a repository's files are in a tree.
struct GitDirs {
  RelPath common;
  RelPath own;  // of the worktree: HEAD and the index

  static GitDirs in(const TreePlace& place, const RelPath& git_dir) {
    return {git_dir, git_dir == RelPath(".git") ? place.own_git_dir : git_dir};
  }
};

// Whatever is not well formed is left out, as git would.
struct Refs {
  std::map<std::string, std::string> ids;  // by whole name, such as refs/heads/main
  std::string head;                        // a branch's name or an id; empty if there is no repository
  std::vector<std::string> other_heads;    // those of the other worktrees
  std::vector<std::string> stashes;
  std::vector<std::string> left_behind;  // where HEAD was detached when it went elsewhere
  std::set<std::string> visited;         // every commit that HEAD has moved from, by its reflog

  static Refs read(CheckpointStore& store, const TreeEntry& root, const GitDirs& dirs);
  static Refs read(const TreePlace& place, const GitDirs& dirs);
  // Only `ids`, with refs/stash among them.
  static Refs read_ids(CheckpointStore& store, const TreeEntry& root, const RelPath& git_dir);
  static Refs read_ids(CheckpointStore& store, TreeEdit& planned, const RelPath& git_dir);

  // Of a ref, or of an id itself. Empty if there is none.
  [[nodiscard]] std::string id_of(const std::string& name) const;
  [[nodiscard]] std::string head_id() const { return id_of(head); }
  // Whether it exists, or can be made: no ref may be named like the directory of another.
  [[nodiscard]] bool has_room_for(const std::string& name) const;
};

bool is_object_id(std::string_view text);
bool is_ref_name(std::string_view name);

// The repository whose packed-refs this is, or in whose refs directory it lies. Otherwise empty.
RelPath repository_of_ref_file(const RelPath& path);
// Empty unless it is a plain file that the store has, and not too large to hold refs.
std::string text_of_ref_file(CheckpointStore& store, const TreeEntry& entry);

// The directories of those whose refs, HEAD or index are among the changes.
std::set<RelPath> repositories_changed_by(const std::vector<TreeChange>& changes);

// Shows each loose object and each file of a pack, with its open directory and its path in the tree.
void for_each_object(const TreePlace& place, const RelPath& git_dir,
                     const std::function<void(int, const RelPath&)>& visit);

// A file with that text.
TreeEntry text_entry(CheckpointStore& store, std::string_view text);
// What a ref's file, or HEAD, holds to lead to that branch or id.
TreeEntry ref_entry(CheckpointStore& store, const std::string& target);

}  // namespace ironctl
