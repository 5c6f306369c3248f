#include "guest/network.hpp"

#include "base/loopback.hpp"

namespace ironctl::guest {

void Network::open_proxy() {
  proxy_ = listen_on_loopback(wire::kProxyPort);
}

void Network::dial(uint32_t id, const wire::Dial& request) {
  const Fd socket = connect_to_loopback(request.port);
  socket ? link_.attach_socket(id, socket, request.confirm ? "+" : "") : link_.refuse_connection(id);
}

void Network::watch(Poller& poller) {
  // Stops short of the host's limit, so that a burst waits in the queue and is not refused.
  if (!proxy_ || link_.stream_count() >= wire::kMaxStreams / 2) return;
  poller.on_readable(proxy_.get(), [this] {
    const Fd socket = accept_connection(proxy_);
    if (!socket) return;
    const uint32_t id = wire::guests_connection(accepted_++);
    link_.send(wire::Type::kProxy, id);
    link_.attach_socket(id, socket);
  });
}

}  // namespace ironctl::guest
