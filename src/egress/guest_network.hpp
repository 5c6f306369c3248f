#pragma once

#include "egress/rules.hpp"

// How programs in a sandbox find their way out. Pure functions.
namespace ironctl {

// The variables that send them to the proxy, except for the sandbox's own loopback.
std::map<std::string, std::string> proxy_variables(const EgressRules& rules);

// A port of the sandbox's loopback that leads to the host's.
struct Entrance {
  Endpoint target;
  // Whether the rules apply, as they do to the proxy's connections.
  bool checked = false;
};
// Those of --forward, and one for each secret or URL rule that names a port of the host's loopback: clients
// that take no proxy must reach those too.
std::map<uint16_t, Entrance> entrances_of(const Policy& policy);

// A section of git's config, by which git answers a host's 401 with the placeholder of that host's secret.
std::string git_credentials_for(const std::vector<Secret>& secrets);

}  // namespace ironctl
