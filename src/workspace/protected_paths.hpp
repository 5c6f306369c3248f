#pragma once

#include <string>
#include <vector>

#include "base/file_stamps.hpp"

namespace ironctl {

// Something that the host would later execute or obey.
struct ProtectedPath {
  enum class Handling {
    kReadOnly,
    // The sandbox may change a version of its own, which reaches the host only through the quarantine.
    kOwnVersion,
    // The same, except that harmless settings reach the host by themselves.
    kGitConfig,
    // Commands write it freely, and its `exec` lines are taken out once they have ended.
    kRebaseTodo,
  };

  std::string path;
  Handling handling = Handling::kReadOnly;
  // If it is a directory: globs, separated by spaces, for the entries that the host neither runs nor obeys.
  std::string_view harmless;

  [[nodiscard]] bool is_harmless(const std::string& name) const;
};

// `sources` is given what the answer depends on.
std::vector<ProtectedPath> protected_in_workspace(const std::string& workspace,
                                                  FileStamps* sources = nullptr);
std::vector<ProtectedPath> protected_in_git_dir(const std::string& git_dir, FileStamps* sources = nullptr);
// The hooks alone, as such a directory may hold the project's other scripts too.
std::vector<ProtectedPath> protected_in_hook_directory(const std::string& directory);

// Each symlink that the path passes, and last where it leads. Empty for a loop, or below an unreadable
// directory.
std::vector<std::string> links_and_end_of(const std::string& path);

}  // namespace ironctl
