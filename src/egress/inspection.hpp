#pragma once

#include "egress/conversation.hpp"
#include "egress/traffic.hpp"

// What the proxy does with a request that it can read. Pure functions.
namespace ironctl {

struct Credential {
  std::string name;
  std::vector<HostRule> hosts;
  std::string placeholder;
  std::string value;
  // Those that it had before it was read again, which a server could still send back.
  std::vector<std::string> former_values;
};

// As long as the token, and with its prefix or its form where clients check those. The rest is random.
std::string make_placeholder(std::string_view token);

struct Inspection {
  const EgressRules& rules;
  Endpoint target;
  bool secure = false;
  // Is told what the user should hear of.
  std::function<void(const Traffic&)> report;
  // As the rules said when the connection was made, with any grants.
  bool narrowed = rules.narrows(target);

  // Throws a Refusal unless the rules allow the request. Only then are the credentials put in.
  Scrubber admit(HttpHead& request, const std::vector<Credential>& credentials) const;
};

}  // namespace ironctl
