#pragma once

#include "policy/policy.hpp"
#include "wire/messages.hpp"

namespace ironctl {

// The containment line for what the guest saw. Throws, naming each failed check, if that is less than the
// policy asks. `limits` describes those that the host enforces.
std::string judge_containment(const Policy& policy, const wire::Report& report, std::string_view limits);

}  // namespace ironctl
