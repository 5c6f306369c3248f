#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file_stamps.hpp"
#include "policy/policy.hpp"

namespace ironctl {

// A repository that a workspace's .git file names.
struct LinkedRepository {
  std::string git_dir;
  std::string common_dir;  // the same, unless the workspace is a linked worktree
};

// Nothing unless .git is a file and the repository points back at the workspace. A command can write that
// file, and anything in the `writable` directories, so those prove nothing.
std::optional<LinkedRepository> find_linked_repository(const std::string& workspace,
                                                       const std::vector<std::string>& writable);

// Where git would look from that directory, on the word of its .git alone. Never a reason to show anything.
LinkedRepository claimed_repository(const std::string& top);

// The user's and the system's.
std::vector<std::string> global_git_config_files();

// The lines of a git config that make git run nothing and read no other file. One in doubt is left out.
std::string harmless_git_config(std::string_view config);

}  // namespace ironctl
