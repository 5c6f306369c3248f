#pragma once

#include "http/upstream.hpp"
#include "mcp/tools.hpp"

namespace ironctl::http {

// With no slash or route at its end. Throws for a URL that cannot be a server's; `what` names it there.
std::string checked_server_url(const std::string& url, std::string_view what);
// The body of a request that calls this tool.
std::string tool_request(std::string_view tool, const Json& arguments);

// A server that calls are sent to: a thin client's, or another replica. Each is sent once. A failure throws,
// and says whether the command may have run. If the call is stopped, the connection is dropped, which is
// the server's cue.
struct ControlPlane {
  Upstream& upstream;
  std::string token;
  std::vector<std::string> headers;
  std::string cure_for_token;
  std::string cure_for_silence;

  // Posts to the exec route, and returns the body of a 200.
  [[nodiscard]] std::string exec(const std::string& body, std::chrono::milliseconds patience,
                                 const mcp::CallContext& context) const;
  // Sends a tool_request(), and answers with what the tool has answered.
  void call_tool(const std::string& tool, const std::string& body, std::chrono::milliseconds patience,
                 const mcp::CallContext& context) const;
  // For a failure of an Outgoing.
  [[nodiscard]] Error with_fate(const Error& failure) const;

 private:
  // The status and the body.
  [[nodiscard]] std::pair<unsigned, std::string> post(Outgoing::Head head, const std::string& body,
                                                      const mcp::CallContext& context) const;
  [[nodiscard]] Error explain(unsigned status, const std::string& body) const;
};

}  // namespace ironctl::http
