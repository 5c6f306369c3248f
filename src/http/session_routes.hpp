#pragma once

#include "http/call.hpp"

namespace ironctl::http {

// The routes for one session of this replica, for the client whose tools these are. Each throws for a bad
// request, and if there is no room.
struct SessionRoutes {
  mcp::Tools& tools;
  Calls& calls;
  std::string session;

  // This one has no session yet.
  Response start(Request& request) const;
  Response stop(Request& request) const;
  Response changes(Request& request) const;
  Response list(Request& request) const;
  Response download_file(Request& request) const;
  Response download_tree(Request& request) const;
  [[nodiscard]] Handling upload_file(const Request& request) const;
  [[nodiscard]] Handling upload_tree(const Request& request) const;
};

}  // namespace ironctl::http
