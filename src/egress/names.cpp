#include "egress/names.hpp"

#include <arpa/inet.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "wire/network.hpp"

// RFC 1035, 4.1.
namespace ironctl {
namespace {

constexpr size_t kDnsHeader = 12;

unsigned dns_number(std::string_view message, size_t at) {
  return static_cast<uint8_t>(message[at]) << 8 | static_cast<uint8_t>(message[at + 1]);
}

std::string dns_reply(const std::string& echo, char code, char answers) {
  // A response, with the query's wish for recursion, and recursion available.
  const std::string flags_and_counts{
      static_cast<char>(0x80 | (echo[2] & 1)), static_cast<char>(0x80 | code), 0, 1, 0, answers, 0, 0, 0, 0};
  return echo.substr(0, 2) + flags_and_counts + echo.substr(kDnsHeader);
}

Endpoint host_named(const std::vector<std::string>& labels) {
  try {
    const Endpoint host = Endpoint::from_host(join(labels, "."), 0);
    return host.address || split(host.host, '.').size() != labels.size() ? Endpoint() : host;
  } catch (const Error&) {
    // No rule can name it.
    return {};
  }
}

}  // namespace

std::optional<DnsQuestion> DnsQuestion::parse(std::string_view message) {
  constexpr unsigned kResponseOrOpcode = 0xf800;
  if (message.size() <= kDnsHeader || (dns_number(message, 2) & kResponseOrOpcode) != 0 ||
      dns_number(message, 4) != 1)
    return std::nullopt;
  std::vector<std::string> labels;
  size_t at = kDnsHeader;
  while (at < message.size() && message[at] != 0) {
    const size_t length = static_cast<uint8_t>(message[at]);
    if (length > 63) return std::nullopt;
    labels.emplace_back(message.substr(at + 1, length));
    at += 1 + length;
  }
  if (at + 5 > message.size()) return std::nullopt;
  const unsigned type = dns_number(message, at + 3) == 1 ? dns_number(message, at + 1) : 0;
  return DnsQuestion{host_named(labels),
                     type == 1    ? Type::kIpv4
                     : type == 28 ? Type::kIpv6
                                  : Type::kOther,
                     std::string(message.substr(0, at + 5))};
}

std::string DnsQuestion::no_such_name() const {
  return dns_reply(echo, 3, 0);
}

std::string DnsQuestion::answer(const std::optional<IpAddress>& address) const {
  if (!address || type != (address->is_v4() ? Type::kIpv4 : Type::kIpv6)) return dns_reply(echo, 0, 0);
  const std::string data(address->bytes.begin() + (address->is_v4() ? 12 : 0), address->bytes.end());
  const std::string same_name{'\xc0', kDnsHeader};
  const std::string one_minute_and_size{0, 0, 0, 60, 0, static_cast<char>(data.size())};
  return dns_reply(echo, 0, 1) + same_name + echo.substr(echo.size() - 4) + one_minute_and_size + data;
}

std::optional<IpAddress> NameTable::address_for(const std::string& name) {
  if (!addresses_.contains(name)) {
    if (names_.size() + 1 == ~wire::kNamedMask) return std::nullopt;
    names_.push_back(name);
    addresses_[name] = htonl(wire::kNamedAddresses + names_.size());
  }
  return IpAddress::from_v4(&addresses_.at(name));
}

std::optional<std::string> NameTable::name_at(uint32_t address) const {
  const uint32_t index = address - wire::kNamedAddresses - 1;
  return index < names_.size() ? std::optional(names_[index]) : std::nullopt;
}

}  // namespace ironctl
