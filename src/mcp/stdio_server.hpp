#pragma once

#include "sandbox/factory.hpp"

namespace ironctl::mcp {

struct ServerOptions {
  size_t warm = 2;
  size_t concurrency = 8;
  uint64_t session_idle_seconds = 1800;
};

// Serves one client on stdin and stdout, until the input ends or a signal comes. No sandbox is left then.
void serve_stdio(SandboxFactory& factory, const ServerOptions& options);

}  // namespace ironctl::mcp
