#pragma once

#include "base/signals.hpp"
#include "http/address.hpp"
#include "http/server.hpp"
#include "mcp/call_queue.hpp"
#include "mcp/tools.hpp"

namespace ironctl::http {

struct ServiceOptions {
  Address address;
  std::string token;
  std::string clients_file;
  std::vector<std::string> server_names;
  std::optional<TlsIdentity> tls;
  std::chrono::seconds drain_delay{};
  std::chrono::seconds drain_sessions{};
  std::chrono::seconds drain_timeout{};
  std::vector<std::string> peers;
  size_t replica = 0;
  std::string peer_authorities;  // in PEM; empty for the chain of this server's own certificate
  bool relays = false;           // the tools are a thin client's
  std::function<void(std::string_view)> log;
};

// Serves the tools until a signal comes. SIGTERM lets the calls finish; any other, or a second one, kills
// them.
void serve(const std::shared_ptr<mcp::Tools>& tools, mcp::CallQueue& queue, SignalReader& signals,
           const ServiceOptions& options);

}  // namespace ironctl::http
