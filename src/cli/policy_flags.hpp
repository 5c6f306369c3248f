#pragma once

#include "cli/command_line.hpp"
#include "policy/resolve.hpp"

namespace ironctl::cli {

std::vector<Option> with_policy_options(std::vector<Option> own);
// For what an agent starts: the workspace is the project around the agent's directory.
Option any_project_option();
PolicyRequest policy_request_from(const Arguments& arguments);
// For an agent: adds --writable-root, unless the policy, as resolved without it, decides that or cannot have
// one.
void prefer_writable_root(PolicyRequest& request, const Policy& plain);
Policy policy_from(const Arguments& arguments);

}  // namespace ironctl::cli
