#pragma once

#include <string>

#include "policy/policy.hpp"
#include "runtime/root_layout.hpp"

namespace ironctl {

// The text of config.json. A pure function. The command and its variables are not in it: they cross the
// control socket, so that no secret is written to disk.
std::string make_spec(const Policy& policy, const RootLayout& root);

}  // namespace ironctl
