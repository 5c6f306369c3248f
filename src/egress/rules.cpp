#include "egress/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "policy/presets.hpp"

namespace ironctl {
namespace {

struct Range {
  const char* first;
  int bits;
};

constexpr std::array<Range, 14> kSpecialV4{{{"0.0.0.0", 8},
                                            {"10.0.0.0", 8},
                                            {"100.64.0.0", 10},
                                            {"127.0.0.0", 8},
                                            {"169.254.0.0", 16},
                                            {"172.16.0.0", 12},
                                            {"192.0.0.0", 24},
                                            {"192.0.2.0", 24},
                                            {"192.168.0.0", 16},
                                            {"198.18.0.0", 15},
                                            {"198.51.100.0", 24},
                                            {"203.0.113.0", 24},
                                            {"224.0.0.0", 3},
                                            // Azure's host agent, which is private in all but its number.
                                            {"168.63.129.16", 32}}};
constexpr std::array<Range, 3> kSpecialV6{{{"2001::", 23}, {"2001:db8::", 32}, {"3fff::", 20}}};

bool lies_in(const IpAddress& address, const Range& range) {
  const IpAddress first = IpAddress::parse(range.first).value_or(IpAddress());
  for (int bit = 0; bit < range.bits + (first.is_v4() ? 96 : 0); ++bit) {
    if (((address.bytes.at(bit / 8) ^ first.bytes.at(bit / 8)) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

std::optional<std::string> first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = environment_variable(name)) return value;
  }
  return std::nullopt;
}

bool any_matches(const std::vector<HostRule>& rules, const Endpoint& target) {
  return std::ranges::any_of(rules, [&](const HostRule& rule) { return rule.matches(target); });
}

}  // namespace

bool is_loopback(const IpAddress& address) {
  return lies_in(address, {"127.0.0.0", 8}) || lies_in(address, {"0.0.0.0", 32}) ||
         lies_in(address, {"::", 127});
}

bool names_loopback(const Endpoint& target) {
  return target.address ? is_loopback(*target.address)
                        : target.host == "localhost" || target.host.ends_with(".localhost");
}

bool is_public(const IpAddress& address) {
  const auto within = [&](const Range& range) { return lies_in(address, range); };
  if (address.is_v4()) return std::none_of(kSpecialV4.begin(), kSpecialV4.end(), within);
  // NAT64 and 6to4 lead to the IPv4 address that they carry.
  if (within({"64:ff9b::", 96})) return is_public(IpAddress::from_v4(&address.bytes[12]));
  if (within({"2002::", 16})) return is_public(IpAddress::from_v4(&address.bytes[2]));
  return within({"2000::", 3}) && std::none_of(kSpecialV6.begin(), kSpecialV6.end(), within);
}

EgressRules EgressRules::of(const Policy& policy) {
  EgressRules rules{.network = policy.network, .hosts = policy.allow_hosts, .urls = policy.allow_urls};
  for (const std::string& name : policy.allow_presets)
    std::ranges::copy(preset_hosts(name), std::back_inserter(rules.hosts));
  for (const Secret& secret : policy.secrets)
    std::ranges::copy(secret.hosts, std::back_inserter(rules.secret_hosts));
  std::ranges::copy(rules.secret_hosts, std::back_inserter(rules.hosts));
  std::ranges::transform(rules.urls, std::back_inserter(rules.hosts), &UrlRule::host);
  return rules;
}

void EgressRules::grant(const std::vector<HostRule>& more) {
  hosts.insert(hosts.end(), more.begin(), more.end());
  if (network == Network::kDeny && !more.empty()) network = Network::kRestricted;
}

bool EgressRules::lists(const Endpoint& target) const {
  return any_matches(hosts, target);
}

bool EgressRules::permits(const Endpoint& target) const {
  if (network == Network::kDeny) return false;
  return lists(target) || (network == Network::kAllow && (!target.address || is_public(*target.address)));
}

bool EgressRules::permits_name(const Endpoint& name) const {
  const auto names_it = [&](const HostRule& rule) { return rule.matches_host(name); };
  return network == Network::kAllow ||
         (network == Network::kRestricted && std::ranges::any_of(hosts, names_it));
}

bool EgressRules::permits_resolved(const Endpoint& target, const IpAddress& address) const {
  return is_public(address) || lists({address.text(), address, target.port}) ||
         (is_loopback(address) && names_loopback(target) && inspects(target));
}

bool EgressRules::has_secrets_for(const Endpoint& target) const {
  return any_matches(secret_hosts, target);
}

bool EgressRules::narrows(const Endpoint& target) const {
  const auto by_number = [&](const HostRule& rule) {
    return rule.endpoint.port != 0 && rule.matches(target);
  };
  return std::ranges::any_of(urls, [&](const UrlRule& url) {
    const bool is_alias =
        names_loopback(target) && names_loopback(url.host.endpoint) && url.host.endpoint.port == target.port;
    return is_alias || url.host.matches(target) ||
           (url.host.matches_host(target) && std::ranges::none_of(hosts, by_number));
  });
}

bool EgressRules::permits_request(std::string_view method, bool secure, const Endpoint& target,
                                  std::string_view path) const {
  return std::ranges::any_of(urls,
                             [&](const UrlRule& url) { return url.matches(method, secure, target, path); });
}

Upstream Upstream::parse(const std::string& url) {
  std::string rest = url;
  if (to_lower(rest).starts_with("http://")) rest.erase(0, 7);
  // The messages leave the value out, because it may hold a password.
  if (contains(rest, "://"))
    throw Error(
        "the host's proxy variable names a proxy that is not http://, and ironctl can use no other. Change "
        "or unset it");
  Upstream upstream;
  if (const size_t at = rest.rfind('@'); at != std::string::npos) {
    upstream.authorization = "Basic " + to_base64(percent_decoded(rest.substr(0, at)));
    rest.erase(0, at + 1);
  }
  try {
    upstream.endpoint = Endpoint::parse(rest.substr(0, rest.find('/')));
  } catch (const Error&) {
    // The cause would quote the variable, which may hold a password.
    throw Error("the host's proxy variable is not http://[USER:PASSWORD@]HOST[:PORT]. Change or unset it");
  }
  if (upstream.endpoint.port == 0) upstream.endpoint.port = 80;
  return upstream;
}

Upstreams Upstreams::from_environment() {
  Upstreams upstreams;
  const auto plain =
      first_variable({"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "https_proxy", "HTTPS_PROXY"});
  const auto tunnels =
      first_variable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "http_proxy", "HTTP_PROXY"});
  if (plain) upstreams.for_http = Upstream::parse(*plain);
  if (tunnels) upstreams.for_tunnels = Upstream::parse(*tunnels);
  for (const std::string& entry :
       split(to_lower(first_variable({"no_proxy", "NO_PROXY"}).value_or("")), ',')) {
    const std::string_view name = trim(entry);
    upstreams.bypassed.emplace_back(
        name == "*" ? name : name.substr(std::min(name.find_first_not_of("*."), name.size())));
  }
  return upstreams;
}

std::optional<Upstream> Upstreams::choose(const Endpoint& target, bool tunnel) const {
  const std::optional<Upstream>& upstream = tunnel ? for_tunnels : for_http;
  const auto covers = [&](const std::string& entry) {
    return entry == "*" || entry == target.host || entry == target.text() ||
           target.host.ends_with("." + entry);
  };
  return std::ranges::none_of(bypassed, covers) ? upstream : std::nullopt;
}

}  // namespace ironctl
