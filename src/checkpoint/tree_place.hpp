#pragma once

#include <set>

#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/path.hpp"

namespace ironctl {

constexpr size_t kMaxTreeDepth = 256;

// Where a tree lies on the host. Its files may change at any moment, so no symlink in it is ever followed.
struct TreePlace {
  std::string root;
  // The root itself, or what that is a copy of. Ignore rules from above come from there.
  std::string workspace;
  // For a linked worktree or a submodule, the repository that counts as the tree's .git.
  std::string repository;
  // Where this worktree's HEAD and index are in the tree.
  RelPath own_git_dir{".git"};
  // From the root. These are no part of the tree.
  std::set<std::string> hidden;
  // The state directory, if its quarantine can hold versions of this tree's files.
  std::string state;

  static TreePlace of_workspace(const std::string& workspace, const Locations& locations);
  static TreePlace of_copy(const std::string& copy, const std::string& workspace) {
    return {copy, workspace};
  }

  [[nodiscard]] bool is_copy() const { return root != workspace; }
  void hide(const HostPath& path);
  // For a program that must be given a path.
  [[nodiscard]] std::string host_path(const RelPath& path) const;
  // With O_PATH. Empty if it is missing, or it or a directory above it is something else.
  [[nodiscard]] Fd open_directory(const RelPath& path) const;
  // Empty unless it is a plain file that can be read.
  [[nodiscard]] Fd open_file(const RelPath& path) const;
};

// The last part.
std::string name_of(const RelPath& path);

}  // namespace ironctl
