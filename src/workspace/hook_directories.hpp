#pragma once

#include <set>
#include <string>

#include "base/file_stamps.hpp"
#include "workspace/host_git.hpp"

namespace ironctl {

// Where git could look for hooks, besides the workspace's own .git/hooks.
struct HookDirectories {
  std::set<std::string> directories;
  FileStamps sources;
};

// For a repository at the workspace or around it. Throws if git cannot read the settings.
HookDirectories find_hook_directories(const HostGit& git, const std::string& workspace);

}  // namespace ironctl
