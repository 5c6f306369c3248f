#pragma once

#include "egress/proxy_context.hpp"

// Each of these serves one connection from the guest to its end, and blocks.
namespace ironctl {

// One that speaks to the proxy, in HTTP or SOCKS5.
Closing serve_proxy_connection(GuestClient& client);
// One whose program takes it for a connection to `target` itself.
Closing serve_direct_connection(GuestClient& client, const Endpoint& target);
// One to a port of the host's loopback that the policy forwards.
Closing serve_forwarded_connection(GuestClient& client, uint16_t port);

}  // namespace ironctl
