#pragma once

#include "policy/policy.hpp"

// The hosts that `ironctl allow --save` keeps for a workspace, under "workspaces" in a policy file. They are
// no part of a Policy: a running sandbox reads them again, and stays the same shared sandbox when they
// change.
namespace ironctl {

// For that workspace or a directory above it. None if the file is missing or damaged.
std::vector<HostRule> read_saved_hosts(const std::string& file, const HostPath& workspace);

// For showing what is in force just now.
Policy with_saved_hosts(Policy policy);

}  // namespace ironctl
