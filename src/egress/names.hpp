#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/host_rule.hpp"

// The sandbox's DNS. No question is ever passed on: an allowed name gets an address of the sandbox's
// loopback, and is looked up only when a program connects to that.
namespace ironctl {

struct DnsQuestion {
  enum class Type { kIpv4, kIpv6, kOther };

  Endpoint name;  // with no host if it is not a host's name
  Type type = Type::kOther;
  std::string echo;  // the message up to the question's end

  // Nothing unless it is a query with one question.
  static std::optional<DnsQuestion> parse(std::string_view message);
  [[nodiscard]] std::string no_such_name() const;
  // With no record unless the address is of the type that was asked for.
  [[nodiscard]] std::string answer(const std::optional<IpAddress>& address) const;
};

class NameTable {
 public:
  // The same each time. Nothing once all 65,534 are taken.
  std::optional<IpAddress> address_for(const std::string& name);
  [[nodiscard]] std::optional<std::string> name_at(uint32_t address) const;

 private:
  std::vector<std::string> names_;
  std::map<std::string, uint32_t> addresses_;
};

}  // namespace ironctl
