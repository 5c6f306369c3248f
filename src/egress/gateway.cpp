#include "egress/gateway.hpp"

#include <fmt/core.h>

#include <system_error>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/loopback.hpp"
#include "base/text.hpp"

namespace ironctl {

Gateway::Gateway(const Policy& policy, wire::Link& link) : policy_(policy), link_(link) {
  if (policy.network == Network::kDeny) return;
  context_ = std::make_shared<ProxyContext>();
  context_->rules = {policy.network, policy.allow_hosts};
  context_->upstreams = Upstreams::from_environment();
}

void Gateway::publish() {
  for (size_t i = listeners_.size(); i < policy_.published.size(); ++i) {
    const PublishedPort& port = policy_.published[i];
    try {
      listeners_.emplace_back(listen_on_loopback(port.host), port.guest);
    } catch (const Error& error) {
      throw Error(fmt::format("--publish {}:{}: {}. Choose another port of the host", port.host, port.guest,
                              error.what()));
    }
  }
}

void Gateway::accept(uint32_t id) {
  if (!context_ || !wire::is_guests_connection(id) || link_.active(id))
    throw Error("the guest opened a connection that it may not have");
  const std::lock_guard lock(context_->mutex);
  if (context_->open_connections >= wire::kMaxConnections || link_.stream_count() >= wire::kMaxStreams)
    return link_.refuse_connection(id);
  auto [ours, theirs] = make_socket_pair();
  try {
    // Detached, because a name lookup cannot be interrupted. The thread ends when its socket does.
    std::thread([context = context_, client = std::move(theirs)] {
      serve_proxy_connection(*context, client);
      const std::lock_guard ending(context->mutex);
      --context->open_connections;
    }).detach();
  } catch (const std::system_error& error) {
    log(LogLevel::kWarning, "a connection to the proxy was refused, as no thread could be started", error);
    return link_.refuse_connection(id);
  }
  ++context_->open_connections;
  link_.attach_socket(id, ours);
}

void Gateway::dial(uint16_t port, const Fd& socket, bool confirm) {
  const uint32_t id = wire::hosts_connection(dials_++);
  link_.send(wire::Type::kDial, id, wire::encode(wire::Dial{port, confirm}));
  link_.attach_socket(id, socket);
}

void Gateway::watch(Poller& poller) {
  if (context_) {
    poller.on_readable(context_->dial_wanted.fd(), [this] {
      context_->dial_wanted.clear();
      const std::lock_guard lock(context_->mutex);
      for (const auto& [port, socket] : std::exchange(context_->dials, {})) dial(port, socket, true);
    });
  }
  // At the limit, further clients wait in the listener's queue.
  if (link_.stream_count() >= wire::kMaxStreams) return;
  for (const auto& listener : listeners_) {
    poller.on_readable(listener.first.get(), [this, &listener] {
      if (const Fd socket = accept_connection(listener.first)) dial(listener.second, socket, false);
    });
  }
}

Traffic Gateway::take_traffic() {
  if (!context_) return {};
  const std::lock_guard lock(context_->mutex);
  return std::exchange(context_->traffic, {});
}

std::map<std::string, std::string> proxy_variables() {
  // ALL_PROXY is not the SOCKS form, for which many programs need an extra library.
  const std::string proxy = fmt::format("http://127.0.0.1:{}", wire::kProxyPort);
  std::map<std::string, std::string> variables{{"NODE_USE_ENV_PROXY", "1"}};
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"})
    variables[name] = variables[to_lower(name)] = proxy;
  return variables;
}

}  // namespace ironctl
