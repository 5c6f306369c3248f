#pragma once

#include "base/file_stamps.hpp"
#include "policy/policy.hpp"

namespace ironctl {

// The user's own settings of git, as far as they are safe and can hold in a sandbox. Never a credential.
struct UserGitSettings {
  static constexpr size_t kMostBytes = 64 * kKiB;

  // In git's syntax.
  std::string carried;
  // The content of the user's global files.
  std::string ignored;
  std::string attributes;
  // What was left out although it would change a commit or a push, each with its consequence.
  std::vector<std::string> lost;

  FileStamps sources;

  // Asks the host's git, if there is one.
  static UserGitSettings for_workspace(const Policy& policy);
  // Carries one setting over, or leaves it out. `setting` is as `git config --null` prints it.
  void take(const Policy& policy, const std::string& setting);
  [[nodiscard]] std::string as_config(std::string_view ignore_path, std::string_view attributes_path) const;
};

// Whether a setting's text looks as if it held a password or a token.
bool looks_like_credential(std::string_view text);

}  // namespace ironctl
