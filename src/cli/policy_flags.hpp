#pragma once

#include "cli/command_line.hpp"
#include "policy/policy.hpp"

namespace ironctl::cli {

std::vector<Option> with_policy_options(std::vector<Option> own);
Policy policy_from(const Arguments& arguments);

}  // namespace ironctl::cli
