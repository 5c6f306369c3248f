#pragma once

#include "base/locations.hpp"
#include "policy/policy.hpp"

namespace ironctl {

struct PolicyRequest {
  std::optional<std::string> file;  // else the user's own, if there is one
  std::optional<Assignment> profile;
  std::string fallback_profile = "default";
  std::vector<Assignment> flags;
  // Where the current directory is not the operator's choice, and so must not become the workspace.
  bool distrust_current_dir = false;
};

// Each of these over the one before: a built-in profile, the file, the file's own profile, the flags.
// Lists add up. Throws for whatever is missing, unsafe or contradictory.
Policy resolve_policy(const PolicyRequest& request, const Locations& locations);

}  // namespace ironctl
