#pragma once

#include "sandbox/plan.hpp"

namespace ironctl {

// Whose PATH and umask a command gets: the one who sent it, or else the one who made the policy.
const Caller& caller_for(const SandboxPlan& plan, const std::optional<Caller>& sender);

// Whether the sandbox has this path of the host under the same name. It looks at no file.
bool is_in_sight(const SandboxPlan& plan, const std::string& path);
// That path, or its real one, whichever is in sight. Empty for neither.
std::string name_in_sight(const SandboxPlan& plan, const std::string& path);

// A command's variables, each as NAME=VALUE.
std::vector<std::string> environment_of(const SandboxPlan& plan, const Caller& caller,
                                        const std::map<std::string, std::string>& network_variables);

// The same for a step of a build, which has its own.
std::vector<std::string> environment_of_step(const SandboxPlan& plan,
                                             std::map<std::string, std::string> variables,
                                             const std::map<std::string, std::string>& network_variables);

// USER, LOGNAME, SHELL and TZ, as far as the image's own files decide them.
std::map<std::string, std::string> login_variables(const Policy& policy, const Image& image);

}  // namespace ironctl
