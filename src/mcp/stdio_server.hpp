#pragma once

#include "sandbox/factory.hpp"

namespace ironctl::mcp {

struct ServerOptions {
  size_t warm = 2;
  size_t concurrency = 8;
};

// Serves one client on stdin and stdout, until the input ends or a signal comes. No sandbox is left then.
void serve_stdio(SandboxFactory& factory, const ServerOptions& options);

}  // namespace ironctl::mcp
