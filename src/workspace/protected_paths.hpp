#pragma once

#include <string>
#include <vector>

namespace ironctl {

// Something that the host would later execute or obey.
struct ProtectedPath {
  // What a command may still create there, so that `git init` works.
  enum class Leeway { kNone, kSampleHooks, kPlainGitConfig };

  std::string path;
  Leeway leeway = Leeway::kNone;
};

std::vector<ProtectedPath> protected_in_workspace(const std::string& workspace);
std::vector<ProtectedPath> protected_in_git_dir(const std::string& git_dir,
                                                const std::string& own_worktree = {});

}  // namespace ironctl
