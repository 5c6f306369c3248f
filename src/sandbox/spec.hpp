#pragma once

#include <string>

#include "sandbox/plan.hpp"

namespace ironctl {

// The text of config.json. A pure function. Its process is the init. The command and its variables are not in
// it: they cross the control socket, so that no secret is written to disk.
std::string make_spec(const SandboxPlan& plan);

}  // namespace ironctl
