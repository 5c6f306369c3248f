#pragma once

#include "http/call.hpp"

namespace ironctl::http {

constexpr std::string_view kExecPath = "/v1/sandbox/exec";
constexpr const char* kLinesType = "application/x-ndjson";

// Runs one command, in the session unless that is empty. Answers with its result object, or streams its
// output and then that. Throws for a bad request, and if there is no room.
Response serve_exec(Request& request, const std::string& session, mcp::Tools& tools, Calls& calls);

}  // namespace ironctl::http
