#include "guest/redirect.hpp"

// The kernel's headers leave out what these have defined, and not the other way round.
#include <net/if.h>
#include <netinet/in.h>
// clang-format off
#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter/x_tables.h>
// clang-format on

#include "base/error.hpp"

namespace ironctl::guest {
namespace {

// linux/netfilter_ipv4/ip_tables.h does not compile as C++, so its few structures are spelled out.
constexpr int kReplaceTable = 64;

struct RuleHead {
  in_addr source, destination, source_mask, destination_mask;
  std::array<char, 4 * IFNAMSIZ> interfaces;
  uint16_t protocol;
  uint16_t flags;
  uint32_t cache;
  uint16_t target_offset;
  uint16_t next_offset;
  uint32_t come_from;
  xt_counters counters;
};

template <typename Data>
struct Rule {
  RuleHead head{.target_offset = sizeof(RuleHead), .next_offset = sizeof(Rule)};
  uint16_t target_size = sizeof(Rule) - sizeof(RuleHead);
  std::array<char, XT_FUNCTION_MAXNAMELEN> target{};
  Data data;
};

struct Accept {
  int verdict = -NF_ACCEPT - 1;
};

// The nat table: each of its four chains ends by accepting, and the table by an error.
struct NatRules {
  Rule<Accept> prerouting;
  Rule<Accept> input;
  Rule<nf_nat_ipv4_multi_range_compat> redirect{.target = {"REDIRECT"}};
  Rule<Accept> output;
  Rule<Accept> postrouting;
  Rule<std::array<char, XT_FUNCTION_MAXNAMELEN>> end{.target = {"ERROR"}, .data = {"ERROR"}};
};

struct NatTable {
  using Hooks = std::array<uint32_t, NF_INET_NUMHOOKS>;

  std::array<char, XT_TABLE_MAXNAMELEN> name{"nat"};
  uint32_t valid_hooks = 0b11111 & ~(1U << NF_INET_FORWARD);
  uint32_t rule_count = 6;
  uint32_t size = sizeof(NatRules);
  Hooks first_rules{offsetof(NatRules, prerouting), offsetof(NatRules, input), 0,
                    offsetof(NatRules, redirect), offsetof(NatRules, postrouting)};
  Hooks last_rules{offsetof(NatRules, prerouting), offsetof(NatRules, input), 0, offsetof(NatRules, output),
                   offsetof(NatRules, postrouting)};
  uint32_t counter_count = 0;
  xt_counters* counters = nullptr;
  NatRules rules;
};

}  // namespace

Fd open_filter_socket() {
  return Fd(::socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW));
}

void redirect_named_addresses(const Fd& filter_socket) {
  NatTable table;
  auto& rule = table.rules.redirect;
  rule.head.protocol = IPPROTO_TCP;
  rule.head.destination = {htonl(wire::kNamedAddresses)};
  rule.head.destination_mask = {htonl(wire::kNamedMask)};
  rule.data.rangesize = 1;
  rule.data.range[0].flags = NF_NAT_RANGE_PROTO_SPECIFIED;
  rule.data.range[0].min.tcp.port = rule.data.range[0].max.tcp.port = htons(wire::kRedirectPort);
  check(::setsockopt(filter_socket.get(), SOL_IP, kReplaceTable, &table, sizeof table),
        "set the packet filter");
}

std::optional<wire::Arrival> original_destination(const Fd& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (::getsockopt(socket.get(), SOL_IP, SO_ORIGINAL_DST, &address, &size) < 0) return std::nullopt;
  return wire::Arrival{wire::Arrival::Kind::kNamed, ntohl(address.sin_addr.s_addr), ntohs(address.sin_port)};
}

}  // namespace ironctl::guest
