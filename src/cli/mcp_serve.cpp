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
          {"--clients", "FILE", "Each client's tokens, profile and quota. It is read again when it changes"},
          {"--peer", "URL", "Each replica of this service in order, this one included", true},
          {"--replica", "N", "Which of those this one is, from 0; or a name that ends in -N"},
          {"--peer-ca", "FILE", "Verify them by these certificates, and not by this server's own chain"},
          {"--tls-cert", "FILE", "Serve HTTPS with this PEM certificate chain"},
          {"--tls-key", "FILE", "The certificate's PEM key"},
          {"--server-name", "NAME", "A host name by which clients may call the server", true},
          {"--drain-delay", "SECONDS", "How long new calls are still taken after SIGTERM (2)"},
          {"--drain-sessions", "SECONDS", "How long it goes on after SIGTERM while it has sessions (0)"},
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

// A caller must not read the server's key or tokens, nor choose those that it next starts with.
Policy with_server_files_covered(Policy policy, const Arguments& arguments) {
  for (const std::string flag : {"--tls-cert", "--tls-key", "--peer-ca", "--clients"}) {
    const auto path = arguments.value(flag);
    if (path) policy.source_files.push_back(typed_path(*path));
    if (path && (flag == "--tls-key" || flag == "--clients"))
      policy.deny_paths.push_back(as_pattern(typed_path(*path)));
  }
  return policy;
}

mcp::Resources capacity_from(const Arguments& arguments) {
  mcp::Resources capacity = mcp::Resources::unlimited();
  capacity.sessions = arguments.integer("--max-sessions", mcp::kUsualMaxSessions, 0, 4096);
  for (const std::string flag : {"--budget-memory", "--budget-cpus"}) {
    const auto value = arguments.value(flag);
    try {
      if (value && flag == "--budget-memory") capacity.memory = parse_size(*value, kMiB, 1024 * 1024 * kGiB);
      if (value && flag == "--budget-cpus")
        capacity.millicpus = mcp::to_millicpus(parse_number(*value, 0.01, 65536));
    } catch (const Error& error) {
      throw error.within(flag);
    }
  }
  return capacity;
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
  const std::shared_ptr<mcp::Tools> tools = make_sandbox_tools(arguments);
  mcp::CallQueue queue = make_call_queue(arguments);
  mcp::serve_stdio(*tools, queue, signals);
  return 0;
}

}  // namespace

std::optional<std::string> control_plane_url(const Arguments& arguments) {
  return arguments.has("--controlplane") ? arguments.value("--controlplane")
                                         : environment_variable("IRONCLAW_CONTROLPLANE_URL");
}

std::optional<size_t> replica_number(const Arguments& arguments) {
  const size_t peers = arguments.values("--peer").size();
  if (peers == 0 && !arguments.has("--replica")) return std::nullopt;
  const std::string name = arguments.value("--replica").value_or("");
  const std::optional<uint64_t> number = to_integer(name.substr(name.rfind('-') + 1));
  if (number && *number < peers && !name.starts_with('-')) return number;
  throw Error(
      fmt::format("--replica must say which of the {} --peer URLs is this server's, counting from 0. Give "
                  "every replica the "
                  "same list, with itself in it",
                  peers));
}

std::shared_ptr<mcp::Tools> make_sandbox_tools(const Arguments& arguments) {
  // Left to itself glibc raises this, and each thread then keeps the large buffers of its past calls.
  ::mallopt(M_MMAP_THRESHOLD, 128 * kKiB);
  const auto policy_for = [arguments](const std::string& profile) {
    PolicyRequest request = policy_request_from(arguments);
    if (!profile.empty()) request.profile = {"profile", profile, "profile"};
    return with_server_files_covered(resolve_policy(request, Locations::from_environment()), arguments);
  };
  auto site = std::make_shared<mcp::Site>(mcp::Site::Options{
      .policy_for = policy_for,
      .warm = {arguments.integer("--warm", 2, 0, 64), arguments.integer("--warm", 8, 0, 64)},
      .session_idle_limit = std::chrono::seconds(arguments.integer("--session-idle", 1800, 1, 604800)),
      .capacity = capacity_from(arguments),
      .replica = replica_number(arguments)});
  return std::make_shared<mcp::SandboxTools>(std::move(site), mcp::Tenant());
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
      {"--max-sessions", "N", "Sessions that may run at once (8)"},
      {"--budget-memory", "SIZE", "What the limits of all sandboxes may add up to"},
      {"--budget-cpus", "N", "The same for the CPUs of running commands"},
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
