#pragma once

#include <vector>

#include "mcp/budget.hpp"

namespace ironctl::http {

struct ClientEntry {
  mcp::Tenant tenant;
  std::vector<std::string> tokens;
};

// Without the space around it. Throws for one that no header can carry; `what` names it there.
std::string checked_token(std::string_view text, std::string_view what);

// The text of --clients. Throws with the line of a mistake, and never quotes a token.
std::vector<ClientEntry> parse_clients_file(std::string_view text);

}  // namespace ironctl::http
