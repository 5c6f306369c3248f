#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ironctl {

// IPv4 is held in its IPv6-mapped form, so that both spellings of an address are equal.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  // Also reads the odd forms that resolvers take for IPv4, such as 0x7f.1.
  static std::optional<IpAddress> parse(const std::string& text);
  static IpAddress from_v4(const void* four_bytes);

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] std::string text() const;
  bool operator==(const IpAddress&) const = default;
  void visit(auto& field) { field(bytes); }
};

// A host and a port, in the one spelling by which they are checked.
struct Endpoint {
  std::string host;  // a name in lower case with no final dot, or the address's text
  std::optional<IpAddress> address;
  uint16_t port = 0;  // 0 if none was given

  // From "HOST[:PORT]", with brackets around an IPv6 address that has a port.
  static Endpoint parse(std::string_view text);
  static Endpoint from_host(std::string_view host, uint16_t port);
  [[nodiscard]] std::string text() const;
  void visit(auto& field) { field(host, address, port); }
};

// One --allow-host entry.
struct HostRule {
  Endpoint endpoint;
  bool subdomains = false;  // written *.example.com, which leaves out example.com itself

  static HostRule parse(std::string_view text);
  [[nodiscard]] bool matches(const Endpoint& target) const;
  // At any port.
  [[nodiscard]] bool matches_host(const Endpoint& target) const;
  [[nodiscard]] std::string text() const { return (subdomains ? "*." : "") + endpoint.text(); }
  void visit(auto& field) { field(endpoint, subdomains); }
};

}  // namespace ironctl
