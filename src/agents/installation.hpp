#pragma once

#include <set>

#include "policy/policy.hpp"

namespace ironctl::agents {

// The user's own installation of a program, and what a sandbox on the host's /usr must be shown to run it.
struct Installation {
  std::string program;
  std::set<std::string> mounts;
  // For the front of PATH, such as the directory of the user's Node.
  std::vector<std::string> directories;
};

// Throws if it is not on PATH. Nothing that a command could have written chooses a mount.
Installation find_installation(const Policy& policy, const std::string& name);

}  // namespace ironctl::agents
