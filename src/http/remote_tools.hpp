#pragma once

#include "http/control_plane.hpp"
#include "policy/policy.hpp"

namespace ironctl::http {

// The thin client: the tools, run by a server.
class RemoteTools final : public mcp::Tools {
 public:
  // Of the policy only the image and the timeout count, as a request can carry nothing else.
  // `token_variable` is only for messages.
  RemoteTools(std::string url, std::string token, const std::string& token_variable, Policy defaults);

  [[nodiscard]] bool is_on_loopback() const { return upstream_.is_on_loopback(); }

  [[nodiscard]] Json list(mcp::Revision revision) const override;
  mcp::PreparedCall prepare(std::string_view tool, const Json& arguments) override;

 private:
  mcp::PreparedCall prepare_exec(const Json& arguments);
  mcp::PreparedCall prepare_tool(std::string_view tool, const Json& arguments);
  [[nodiscard]] std::chrono::milliseconds patience_for(
      std::optional<std::chrono::milliseconds> timeout) const;

  Upstream upstream_;
  ControlPlane server_;
  Policy defaults_;
  std::string state_;
};

}  // namespace ironctl::http
