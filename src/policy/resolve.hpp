#pragma once

#include "base/locations.hpp"
#include "policy/policy_file.hpp"

namespace ironctl {

struct PolicyRequest {
  std::optional<std::string> file;  // else the user's own, if there is one
  std::optional<Assignment> profile;
  std::string fallback_profile = "default";
  std::vector<Assignment> flags;
  // Where the current directory is not the operator's choice, and so must not become the workspace.
  bool distrust_current_dir = false;
  // Over the built-in profile, and under all else.
  std::vector<Assignment> defaults;
  // Under the flags, the file's preset for this agent.
  std::string agent;
  // The workspace will be whichever project an agent has open, so relative deny paths stay relative.
  bool any_project = false;
};

// Each of these over the one before: a built-in profile, the file, the file's own profile, the flags.
// Lists add up. Throws for whatever is missing, unsafe or contradictory.
Policy resolve_policy(const PolicyRequest& request, const Locations& locations);

// The file that a request reads. It is empty if there is none.
PolicyFile read_policy_file(const PolicyRequest& request, const Locations& locations);

// The same request for the profile agent, unless it or the file's default names one that builds on that.
PolicyRequest for_an_agent(PolicyRequest request, const Locations& locations);

// The root of the repository that holds this directory, or else the directory. A repository in the home
// directory itself is taken for one of dotfiles.
HostPath project_around(const HostPath& directory);

}  // namespace ironctl
