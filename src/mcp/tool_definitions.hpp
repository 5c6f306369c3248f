#pragma once

#include <chrono>

#include "base/json.hpp"
#include "mcp/revision.hpp"
#include "policy/policy.hpp"

namespace ironctl::mcp {

constexpr size_t kMaxStdin = 8 * kMiB;

struct Timeouts {
  std::chrono::milliseconds usual;
  std::chrono::milliseconds longest;
};

// A timeout that the operator set is also the most that a call may ask for.
Timeouts timeouts_of(const Policy& policy);

// The value of `tools`, with only the members that the revision has. The descriptions state the policy.
std::string instructions_for(const Policy& policy);
Json define_tools(const Policy& policy, Revision revision);
// The same for a thin client, which knows nothing of the policy that holds.
Json define_remote_tools(const Timeouts& timeouts, Revision revision);

}  // namespace ironctl::mcp
