#pragma once

#include <string>
#include <vector>

namespace ironctl {

// Something that the host would later execute or obey.
struct ProtectedPath {
  // What a command may still create there, so that `git init` works.
  enum class Exemption { kNone, kSampleHooks, kPlainGitConfig };

  std::string path;
  Exemption exemption = Exemption::kNone;
};

std::vector<ProtectedPath> protected_in_workspace(const std::string& workspace);
std::vector<ProtectedPath> protected_in_git_dir(const std::string& git_dir,
                                                const std::string& own_worktree = {});
// The hooks alone, as such a directory may hold the project's other scripts too.
std::vector<ProtectedPath> protected_in_hook_directory(const std::string& directory);

// Each symlink that the path passes, and last where it leads. Empty for a loop, or below an unreadable
// directory.
std::vector<std::string> links_and_end_of(const std::string& path);

}  // namespace ironctl
