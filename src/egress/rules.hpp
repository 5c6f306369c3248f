#pragma once

#include "policy/policy.hpp"

// What may be reached. Pure functions: nothing here connects or looks a name up.
namespace ironctl {

bool is_loopback(const IpAddress& address);
// Not loopback, private, link-local, multicast or reserved, also when wrapped in an IPv6 address.
bool is_public(const IpAddress& address);

struct EgressRules {
  Network network = Network::kDeny;
  std::vector<HostRule> hosts;

  // Asked before a name is looked up, as a lookup alone carries data out.
  [[nodiscard]] bool permits(const Endpoint& target) const;
  // For each address that a permitted name has.
  [[nodiscard]] bool permits_resolved(const IpAddress& address, uint16_t port) const;
  [[nodiscard]] bool lists(const Endpoint& target) const;
};

// A proxy that the host itself must use.
struct Upstream {
  Endpoint endpoint;
  std::string authorization;

  static Upstream parse(const std::string& url);
};

struct Upstreams {
  std::optional<Upstream> for_http;
  std::optional<Upstream> for_tunnels;
  std::vector<std::string> bypassed;  // no_proxy

  static Upstreams from_environment();
  // Null to go direct.
  [[nodiscard]] const Upstream* choose(const Endpoint& target, bool tunnel) const;
};

}  // namespace ironctl
