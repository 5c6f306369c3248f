#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "mcp/stdio_server.hpp"

namespace ironctl::cli {
namespace {

int run_serve(const Arguments& arguments) {
  mcp::ServerOptions options;
  options.warm = arguments.integer("--warm", options.warm, 0, 64);
  options.concurrency = arguments.integer("--max-calls", options.concurrency, 1, 128);
  options.session_idle_seconds = arguments.integer("--session-idle", options.session_idle_seconds, 1, 604800);
  SandboxFactory factory(policy_from(arguments), Locations::from_environment());
  // A wrong name is the operator's to mend now. Any fault of the host is told to each call instead, where
  // somebody will see it.
  const Policy& policy = factory.policy();
  if (policy.image != kBuiltinImage && policy.image != kHostImage && !policy.pull_missing)
    std::ignore = factory.open_image(policy.image);
  mcp::serve_stdio(factory, options);
  return 0;
}

}  // namespace

Subcommand mcp_serve_command() {
  return {"mcp serve", "Serve sandbox_exec to an MCP client on stdin and stdout",
          with_policy_options({{"--warm", "N", "Sandboxes to keep booted (2)"},
                               {"--max-calls", "N", "Calls that run at once; 128 more may wait (8)"},
                               {"--session-idle", "SECONDS", "When an unused session expires (1800)"}}),
          run_serve};
}

}  // namespace ironctl::cli
