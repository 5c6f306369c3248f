#pragma once

#include <vector>

#include "policy/host_rule.hpp"

namespace ironctl {

// The hosts that --allow-preset NAME stands for. Throws for an unknown name.
std::vector<HostRule> preset_hosts(const std::string& name);

}  // namespace ironctl
