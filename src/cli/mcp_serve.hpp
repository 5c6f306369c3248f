#pragma once

#include <memory>

#include "cli/command_line.hpp"
#include "mcp/call_queue.hpp"
#include "mcp/tools.hpp"

// What `mcp serve` is in both programs that have it: ironctl, and ironctl-http for all that uses a network.
namespace ironctl::cli {

constexpr const char* kAuthTokenVariable = "IRONCLAW_MCP_AUTH_TOKEN";

Subcommand mcp_serve_command(int (*run)(const Arguments&));

// From the flag or the variable. If there is one, this is a thin client.
std::optional<std::string> control_plane_url(const Arguments& arguments);
// This server's place among the --peer URLs, if it has any.
std::optional<size_t> replica_number(const Arguments& arguments);
std::shared_ptr<mcp::Tools> make_sandbox_tools(const Arguments& arguments);
mcp::CallQueue make_call_queue(const Arguments& arguments);

}  // namespace ironctl::cli
