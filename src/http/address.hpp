#pragma once

#include <string>

#include "base/fd.hpp"

namespace ironctl::http {

// HOST[:PORT], as in a Host header. The host is in lower case, with no brackets.
struct Authority {
  std::string host;
  std::string port;

  static Authority parse(std::string_view text);
};

// "localhost", or an address that is this machine's own by definition.
bool is_loopback_host(const std::string& host);

// Where a server listens.
struct Address {
  std::string host;  // numeric
  uint16_t port = 0;

  // ":9000", "localhost:9000", "0.0.0.0:9000", "[::1]:9000".
  static Address parse(std::string_view text);
  static Address of_listener(const Fd& listener);

  [[nodiscard]] bool is_loopback() const { return is_loopback_host(host); }
  [[nodiscard]] std::string text() const;
  // Non-blocking.
  [[nodiscard]] Fd listen() const;
};

// Who is at the other end, as bytes: an IPv4 address, or an IPv6 network of 64 bits.
std::string source_of(int socket);

// From now on the listener ignores attempts to connect, while those under way complete. Closing it at
// once would reset them after their requests were sent, which no load balancer dares to retry.
void ignore_new_connections(const Fd& listener);

}  // namespace ironctl::http
