#pragma once

#include "policy/policy.hpp"

// What may be reached. Pure functions: nothing here connects or looks a name up.
namespace ironctl {

bool is_loopback(const IpAddress& address);
bool names_loopback(const Endpoint& target);
// Not loopback, private, link-local, multicast or reserved, also when wrapped in an IPv6 address.
bool is_public(const IpAddress& address);

struct EgressRules {
  Network network = Network::kDeny;
  // All that are allowed, by whichever setting.
  std::vector<HostRule> hosts;
  std::vector<HostRule> secret_hosts;
  std::vector<UrlRule> urls;

  static EgressRules of(const Policy& policy);
  void grant(const std::vector<HostRule>& more);

  // Asked before a name is looked up, as a lookup alone carries data out.
  [[nodiscard]] bool permits(const Endpoint& target) const;
  // At some port.
  [[nodiscard]] bool permits_name(const Endpoint& name) const;
  // For each address that a permitted name has.
  [[nodiscard]] bool permits_resolved(const Endpoint& target, const IpAddress& address) const;
  [[nodiscard]] bool lists(const Endpoint& target) const;

  [[nodiscard]] bool has_secrets_for(const Endpoint& target) const;
  // Whether only the requests of URL rules may go there. Such a rule narrows every port of its host, whatever
  // else allows that host, except for another port that is allowed by its number.
  [[nodiscard]] bool narrows(const Endpoint& target) const;
  [[nodiscard]] bool permits_request(std::string_view method, bool secure, const Endpoint& target,
                                     std::string_view path) const;
  // Whether the proxy reads what goes there. To other hosts, TLS passes unopened.
  [[nodiscard]] bool inspects(const Endpoint& target) const {
    return has_secrets_for(target) || narrows(target);
  }

  void visit(auto& field) { field(network, hosts, secret_hosts, urls); }
};

// A proxy that the host itself must use.
struct Upstream {
  Endpoint endpoint;
  std::string authorization;

  static Upstream parse(const std::string& url);
  void visit(auto& field) { field(endpoint, authorization); }
};

struct Upstreams {
  std::optional<Upstream> for_http;
  std::optional<Upstream> for_tunnels;
  std::vector<std::string> bypassed;  // no_proxy

  static Upstreams from_environment();
  // Nothing to go direct.
  [[nodiscard]] std::optional<Upstream> choose(const Endpoint& target, bool tunnel) const;
};

}  // namespace ironctl
