#pragma once

#include "egress/guest_network.hpp"
#include "egress/names.hpp"
#include "egress/published_ports.hpp"
#include "egress/trust.hpp"
#include "wire/link.hpp"

namespace ironctl {

struct GatewayOptions {
  // Null if the sandbox takes none.
  std::shared_ptr<Grants> grants;
  // Null if it has none.
  std::shared_ptr<PublishedPorts> published;
  Certificates private_roots;
  // Where the image's own roots are. If it has none, the host's are used.
  std::string rootfs;
  // Where `ironctl allow` is the cure for a refusal, its options for this sandbox.
  std::optional<std::string> allow_options;
};

// The host's end of one sandbox's network: its names, its connections, and its published ports. All of them
// cross the control socket.
class Gateway {
 public:
  // Starts the helper that ends TLS, if the policy needs it. `policy` and `link` outlive this.
  Gateway(const Policy& policy, wire::Link& link, GatewayOptions options = {});
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway() { close(); }

  // Once, while runsc boots. It waits for the helper, and throws if a secret cannot be read.
  void complete_setup(wire::NetworkSetup& setup);
  // Before each command. Returns the variables that it needs.
  std::map<std::string, std::string> prepare_for_command();
  // Listens on the host. Throws if a port is taken.
  void publish();
  void close();

  // For a kArrival, a kQuestion or a kNoRedirect.
  void handle(const wire::Frame& frame);
  void watch(Poller& poller);
  // Whether any host can be reached, which a grant can change.
  [[nodiscard]] bool is_open() const { return proxy_open_ || context_->rules().network != Network::kDeny; }
  // Whether something that a program has written is still on its way to a server.
  [[nodiscard]] bool is_sending() const { return context_->sending_connections > 0; }
  // Since the last call. Its notes cover the refusals too.
  Traffic take_traffic();

 private:
  using Service = std::function<Closing(GuestClient&)>;

  [[nodiscard]] Service service_for(const wire::Arrival& arrival) const;
  void accept(uint32_t id, const wire::Arrival& arrival);
  void answer(wire::Datagram datagram);

  const Policy& policy_;
  wire::Link& link_;
  GatewayOptions options_;
  std::shared_ptr<ProxyContext> context_ = std::make_shared<ProxyContext>();
  std::map<uint16_t, Entrance> entrances_;
  std::map<std::string, std::string> variables_;
  NameTable names_;
  bool proxy_open_;
  uint32_t dials_ = 0;
  Clock::time_point next_eviction_;
};

// Whether its programs must be told to trust more than their own roots.
bool needs_trust(const Policy& policy, const Certificates& private_roots);

}  // namespace ironctl
