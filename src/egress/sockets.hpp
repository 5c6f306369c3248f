#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"
#include "policy/host_rule.hpp"

namespace ironctl {

std::vector<IpAddress> look_up(const Endpoint& endpoint);

// To the first of these very addresses that answers. It gives up if `client` hangs up.
Fd connect_to(const std::vector<IpAddress>& addresses, uint16_t port, const Fd& client);

// For the start of a connection. Each throws at the end of input, after a minute of silence, and if `client`
// hangs up.
std::string read_some_promptly(const Fd& socket, size_t most, const Fd& client);
std::string read_promptly(const Fd& socket, size_t count, const Fd& client);

}  // namespace ironctl
