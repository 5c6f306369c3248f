#pragma once

#include <optional>

#include "base/fd.hpp"
#include "wire/network.hpp"

// One rule in gVisor's own packet filter, by which a single listener gets the connections to every port of
// the addresses that stand for names. Listening on those ports would take them from the sandbox's servers.
namespace ironctl::guest {

// Needs CAP_NET_RAW, which gVisor does not let the init keep. Empty if it fails.
Fd open_filter_socket();
// Needs CAP_NET_ADMIN. Throws if it fails.
void redirect_named_addresses(const Fd& filter_socket);
// What the program dialled. Nothing if it connected to the listener itself.
std::optional<wire::Arrival> original_destination(const Fd& socket);

}  // namespace ironctl::guest
