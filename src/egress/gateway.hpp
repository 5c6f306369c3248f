#pragma once

#include <memory>

#include "egress/proxy_connection.hpp"
#include "wire/link.hpp"

namespace ironctl {

// The host's end of one sandbox's network: its proxy's connections, and its published ports. All of them
// are streams on the control socket.
class Gateway {
 public:
  Gateway(const Policy& policy, wire::Link& link);

  // Listens on the host. Not before a command starts, since sandboxes that wait would hold the ports.
  void publish();
  void unpublish() { listeners_.clear(); }
  // For a connection that the guest has announced.
  void accept(uint32_t id);
  void watch(Poller& poller);
  // What has been reached and refused since the last call.
  Traffic take_traffic();

 private:
  void dial(uint16_t port, const Fd& socket, bool confirm);

  const Policy& policy_;
  wire::Link& link_;
  std::shared_ptr<ProxyContext> context_;  // none if the network is denied
  std::vector<std::pair<Fd, uint16_t>> listeners_;
  uint32_t dials_ = 0;
};

// The variables that send a command's programs to the proxy.
std::map<std::string, std::string> proxy_variables();

}  // namespace ironctl
