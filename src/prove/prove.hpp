#pragma once

#include <vector>

#include "base/poller.hpp"
#include "prove/proof.hpp"

namespace ironctl {
class SandboxFactory;
struct Policy;
}  // namespace ironctl

namespace ironctl::prove {

// Each with its name, in the order in which to show them.
using Report = std::vector<std::pair<std::string, Proof>>;

// Tries each promise in real sandboxes of the factory's policy, and then lists what that policy opens.
// `secret` is from plant_secret(). `watcher` can give it up, by throwing an Error with the code EINTR.
Report prove_containment(SandboxFactory& factory, const std::string& secret, const Watcher& watcher);

// The same rows, for a host on which nothing could be tried.
Report nothing_proved(const Policy& policy, const std::string& reason);

}  // namespace ironctl::prove
