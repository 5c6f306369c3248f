#include "egress/guest_network.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "wire/network.hpp"

namespace ironctl {

std::map<std::string, std::string> proxy_variables(const EgressRules& rules) {
  // ALL_PROXY is not the SOCKS form, for which many programs need an extra library.
  const std::string proxy = fmt::format("http://127.0.0.1:{}", wire::kProxyPort);
  std::map<std::string, std::string> variables{{"NODE_USE_ENV_PROXY", "1"}};
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"})
    variables[name] = variables[to_lower(name)] = proxy;
  // A rule that names one of these means the host's, which only the proxy reaches.
  std::vector<std::string> own{"localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox"};
  std::erase_if(own, [&](const std::string& name) {
    const auto names_it = [&](const HostRule& rule) {
      const bool has_entrance = rule.endpoint.port != 0 && rules.inspects(rule.endpoint);
      return !has_entrance && (rule.endpoint.host == name || rule.endpoint.host.ends_with("." + name));
    };
    return std::ranges::any_of(rules.hosts, names_it);
  });
  variables["NO_PROXY"] = variables["no_proxy"] = join(own, ",");
  return variables;
}

std::map<uint16_t, Entrance> entrances_of(const Policy& policy) {
  std::map<uint16_t, Entrance> entrances;
  const auto add = [&](const HostRule& rule) {
    const uint16_t port = rule.endpoint.port;
    if (port != 0 && !rule.subdomains && names_loopback(rule.endpoint))
      entrances.insert({port, {rule.endpoint, true}});
  };
  for (const Secret& secret : policy.secrets) std::ranges::for_each(secret.hosts, add);
  for (const UrlRule& rule : policy.allow_urls) add(rule.host);
  const std::map<uint16_t, Entrance> inspected = entrances;
  const EgressRules rules = EgressRules::of(policy);
  for (const PortPair& port : policy.forwarded) {
    const Endpoint by_name = Endpoint::from_host("localhost", port.host);
    const Endpoint target =
        rules.has_secrets_for(by_name) ? by_name : Endpoint::from_host("127.0.0.1", port.host);
    entrances[port.guest] =
        inspected.contains(port.host) ? inspected.at(port.host) : Entrance{target, rules.inspects(target)};
  }
  return entrances;
}

std::string git_credentials_for(const std::vector<Secret>& secrets) {
  if (secrets.empty()) return {};
  std::string cases;
  for (const Secret& secret : secrets) {
    for (const HostRule& rule : secret.hosts) {
      // git leaves out the usual port. The names have been checked, and hold no quote.
      Endpoint bare = rule.endpoint;
      const uint16_t port = std::exchange(bare.port, 0);
      const std::string host = fmt::format("host={}'{}'", rule.subdomains ? "*." : "", bare.text());
      cases += fmt::format("{0}:{1}{2}) echo username=x-access-token; echo password=${3}; break;; ", host,
                           port == 0 ? "*" : std::to_string(port), port == 0 || port == 443 ? "|" + host : "",
                           secret.name);
    }
  }
  return fmt::format(
      "[credential]\n\thelper = \"!f() {{ while read -r line; do case $line in {}esac; done; }}; f\"\n",
      cases);
}

}  // namespace ironctl
