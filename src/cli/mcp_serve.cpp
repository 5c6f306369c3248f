#include "cli/mcp_serve.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/process.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "mcp/sandbox_tools.hpp"
#include "mcp/stdio_server.hpp"
#include "policy/paths.hpp"

namespace ironctl::cli {
namespace {

std::vector<Option> http_options() {
  return {{"--auth-token", "TOKEN",
           fmt::format("The Bearer token that clients must send ({})", kAuthTokenVariable)},
          {"--tls-cert", "FILE", "Serve HTTPS with this PEM certificate chain"},
          {"--tls-key", "FILE", "The certificate's PEM key"},
          {"--server-name", "NAME", "A host name by which clients may call the server", true},
          {"--drain-delay", "SECONDS", "How long new calls are still taken after SIGTERM (2)"},
          {"--drain-timeout", "SECONDS", "When calls are killed after SIGTERM (630)"}};
}

[[noreturn]] void become_http_helper(Arguments arguments) {
  // Any user of the machine can read a command line.
  if (const auto token = arguments.value("--auth-token")) {
    if (token->empty())
      throw Error("--auth-token is empty. Give it a secret, such as `openssl rand -hex 32` makes");
    check(::setenv(kAuthTokenVariable, token->c_str(), 1), "set", kAuthTokenVariable);
    arguments.given.erase("--auth-token");
  }
  std::vector<std::string> argv{bundled_file("ironctl-http"), "mcp", "serve"};
  for (const Option& option : mcp_serve_command().options) {
    for (const std::string& value : arguments.values(option.name)) {
      argv.push_back(option.name);
      if (!option.value_name.empty()) argv.push_back(value);
    }
  }
  replace_process(argv);
}

// A caller must not read the server's key, nor choose the one that it next starts with.
Policy with_tls_files_covered(Policy policy, const Arguments& arguments) {
  for (const char* flag : {"--tls-cert", "--tls-key"}) {
    if (const auto path = arguments.value(flag)) policy.source_files.push_back(typed_path(*path));
  }
  if (const auto key = arguments.value("--tls-key"))
    policy.deny_paths.push_back(as_pattern(typed_path(*key)));
  return policy;
}

int run_serve(const Arguments& arguments) {
  for (const Option& option : http_options()) {
    if (arguments.has(option.name) && !arguments.has("--http"))
      throw Error(fmt::format("{} is for the HTTP server. Add --http ADDR, or leave it out", option.name));
  }
  if (arguments.has("--token-env") && !control_plane_url(arguments))
    throw Error("--token-env is for the thin client. Add --controlplane URL, or leave it out");
  if (arguments.has("--http") || control_plane_url(arguments)) become_http_helper(arguments);
  SignalReader signals{SIGINT, SIGTERM, SIGHUP};
  const std::unique_ptr<mcp::Tools> tools = make_sandbox_tools(arguments);
  mcp::CallQueue queue = make_call_queue(arguments);
  mcp::serve_stdio(*tools, queue, signals);
  return 0;
}

}  // namespace

std::optional<std::string> control_plane_url(const Arguments& arguments) {
  return arguments.has("--controlplane") ? arguments.value("--controlplane")
                                         : environment_variable("IRONCLAW_CONTROLPLANE_URL");
}

std::unique_ptr<mcp::Tools> make_sandbox_tools(const Arguments& arguments) {
  // Left to itself glibc raises this, and each thread then keeps the large buffers of its past calls.
  ::mallopt(M_MMAP_THRESHOLD, 128 * kKiB);
  const PoolSize warm{arguments.integer("--warm", 2, 0, 64), arguments.integer("--warm", 8, 0, 64)};
  const std::chrono::seconds session_idle(arguments.integer("--session-idle", 1800, 1, 604800));
  return std::make_unique<mcp::SandboxTools>(with_tls_files_covered(policy_from(arguments), arguments), warm,
                                             session_idle);
}

mcp::CallQueue make_call_queue(const Arguments& arguments) {
  // Behind a load balancer, a short queue sends work to a replica that has room.
  const size_t waiting = arguments.has("--http") ? 32 : 128;
  return {arguments.integer("--max-calls", 8, 1, 128), arguments.integer("--max-waiting", waiting, 1, 256)};
}

Subcommand mcp_serve_command(int (*run)(const Arguments&)) {
  std::vector<Option> options{
      any_project_option(),
      {"--warm", "N", "Sandboxes to keep booted (2, and up to 8 after a burst)"},
      {"--max-calls", "N", "Calls that run at once (8)"},
      {"--max-waiting", "N", "Calls that may wait for their turn (128; with --http, 32)"},
      {"--session-idle", "SECONDS", "When an unused session expires (1800)"},
      {"--controlplane", "URL", "Send each call to this server (IRONCLAW_CONTROLPLANE_URL)"},
      {"--token-env", "VAR", "The variable that holds that server's token (IRONCLAW_API_TOKEN)"},
      {"--http", "ADDR", "Serve HTTP on [HOST]:PORT; with no HOST, on loopback"}};
  for (Option& option : http_options()) options.push_back(std::move(option));
  return {"mcp serve", "Serve sandbox_exec to MCP clients, on stdin and stdout or over HTTP",
          with_policy_options(std::move(options)), run};
}

Subcommand mcp_serve_command() {
  return mcp_serve_command(run_serve);
}

}  // namespace ironctl::cli
