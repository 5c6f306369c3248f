#include "policy/host_rule.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

constexpr std::array<uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

bool is_host_name(const std::string& name) {
  const std::vector<std::string> labels = split(name, '.');
  const auto is_label = [](const std::string& label) {
    return label.size() <= 63 && !label.starts_with('-') &&
           label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
  };
  // One that ends in a number is a mistyped address.
  return !labels.empty() && name.size() <= 253 && join(labels, ".") == name &&
         std::all_of(labels.begin(), labels.end(), is_label) && !to_integer(labels.back());
}

}  // namespace

IpAddress IpAddress::from_v4(const void* four_bytes) {
  IpAddress address;
  std::copy(kMappedPrefix.begin(), kMappedPrefix.end(), address.bytes.begin());
  std::memcpy(&address.bytes[12], four_bytes, 4);
  return address;
}

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
  if (text.find_first_not_of("0123456789abcdefx.:") != std::string::npos) return std::nullopt;
  if (in_addr v4{}; ::inet_aton(text.c_str(), &v4) != 0) return from_v4(&v4);
  if (IpAddress v6; ::inet_pton(AF_INET6, text.c_str(), v6.bytes.data()) == 1) return v6;
  return std::nullopt;
}

bool IpAddress::is_v4() const {
  return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), bytes.begin());
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? 12 : 0], text.data(), text.size());
}

Endpoint Endpoint::from_host(std::string_view host, uint16_t port) {
  Endpoint endpoint{.host = to_lower(host), .port = port};
  if (endpoint.host.ends_with('.')) endpoint.host.pop_back();
  endpoint.address = IpAddress::parse(endpoint.host);
  if (endpoint.address) {
    endpoint.host = endpoint.address->text();
  } else if (!is_host_name(endpoint.host)) {
    throw Error(fmt::format("{} is not a host name or an address", quote(host)));
  }
  return endpoint;
}

Endpoint Endpoint::parse(std::string_view text) {
  uint16_t port = 0;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && colon > 0 && (text.find(':') == colon || text[colon - 1] == ']')) {
    port = parse_integer(text.substr(colon + 1), 1, 65535);
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']') && contains(text, ":"))
    text = text.substr(1, text.size() - 2);
  return from_host(text, port);
}

std::string Endpoint::text() const {
  const std::string shown = contains(host, ":") ? "[" + host + "]" : host;
  return port == 0 ? shown : fmt::format("{}:{}", shown, port);
}

HostRule HostRule::parse(std::string_view text) {
  try {
    const bool subdomains = trim(text).starts_with("*.");
    if (contains(text, "/")) throw Error("it has a scheme, a path or a range");
    HostRule rule{Endpoint::parse(trim(text).substr(subdomains ? 2 : 0)), subdomains};
    // "10.1" would otherwise quietly stand for 10.0.0.1.
    if (rule.endpoint.address &&
        (subdomains || (rule.endpoint.address->is_v4() && !contains(text, rule.endpoint.host)))) {
      throw Error("an address must be written in full");
    }
    return rule;
  } catch (const Error& error) {
    throw Error(
        fmt::format("{} is no host pattern: {}. Give example.com, *.example.com or an address, each with an "
                    "optional :PORT",
                    quote(text), error.what()));
  }
}

bool HostRule::matches(const Endpoint& target) const {
  return (endpoint.port == 0 || endpoint.port == target.port) && matches_host(target);
}

bool HostRule::matches_host(const Endpoint& target) const {
  return subdomains ? !target.address && target.host.ends_with("." + endpoint.host)
                    : target.host == endpoint.host;
}

}  // namespace ironctl
