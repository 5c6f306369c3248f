#pragma once

#include <mutex>
#include <set>

#include "base/fd.hpp"
#include "egress/rules.hpp"

namespace ironctl {

struct Traffic {
  std::set<std::string> reached;
  // With the flags that would allow each.
  std::map<std::string, std::string> refused;
};

// What the connections of one sandbox share. Their threads may outlive the sandbox, by as long as a name
// lookup takes.
struct ProxyContext {
  EgressRules rules;
  Upstreams upstreams;

  std::mutex mutex;
  Traffic traffic;
  size_t open_connections = 0;
  // Ports of the guest's own loopback to connect these sockets to, for the sandbox's thread.
  std::vector<std::pair<uint16_t, Fd>> dials;
  Event dial_wanted;
};

// Serves one connection from the guest, in HTTP or SOCKS5, to its end. It blocks.
void serve_proxy_connection(ProxyContext& context, const Fd& client);

}  // namespace ironctl
