#pragma once

#include "base/locations.hpp"
#include "policy/policy.hpp"

namespace ironctl {

// The user's own tools that a sandbox on the host's /usr is shown, read-only and at their own paths: each row
// of policy/toolchain_table.hpp that is installed, and what the caller's PATH leads to. The rows do not
// depend on PATH, so callers with different ones can share a sandbox. Nothing within a command's reach
// chooses any.
struct Toolchains {
  static constexpr size_t kMostMounts = 64;
  static constexpr size_t kMostLinks = 256;

  std::vector<Mount> mounts;
  // The host's symlinks on the way to them, each with its real path.
  std::map<std::string, std::string> links;
  // Deny paths, for the credentials within them.
  std::vector<std::string> hidden;
  std::map<std::string, std::string> variables;

  // None unless the policy asks for them.
  static Toolchains find(const Policy& policy, const Locations& locations);
};

// Whether it lies in what the image `host` shows of the system.
bool is_system_path(std::string_view path);

// Whether Maven's settings hold a password or the like, outside their comments.
bool has_maven_login(std::string settings);

}  // namespace ironctl
