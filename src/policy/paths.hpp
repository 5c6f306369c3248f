#pragma once

#include "base/locations.hpp"
#include "policy/policy.hpp"

// The checks of a policy that look at the host's files.
namespace ironctl {

// The glob that matches this path and no other.
std::string as_pattern(const std::string& path);

// Throws for /, the home, what contains the home, and the home's hidden directories.
void refuse_personal_workspace(const std::string& workspace);

// Resolves the workspace and the mounts, and makes the deny paths absolute. Throws for a path that is
// missing or may not be mounted.
void settle_paths(Policy& policy, const Locations& locations);

}  // namespace ironctl
