// ironctl-http: `mcp serve` as an HTTP server or a thin client. Its libraries are too slow to load for
// ironctl.

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "cli/mcp_serve.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "http/clients_file.hpp"
#include "http/remote_tools.hpp"
#include "http/service.hpp"
#include "mcp/stdio_server.hpp"
#include "policy/settings.hpp"
#include "session/supervisor_main.hpp"

namespace ironctl::cli {
namespace {

// Empty if the variable is not set.
std::string token_in(const std::string& variable) {
  const std::optional<std::string> value = environment_variable(variable.c_str());
  return value ? http::checked_token(*value, fmt::format("the token ({})", variable)) : "";
}

std::shared_ptr<mcp::Tools> make_remote_tools(const Arguments& arguments, const std::string& given_url) {
  for (const Option& option : with_policy_options({{"--warm"},
                                                   {"--session-idle"},
                                                   {"--max-sessions"},
                                                   {"--budget-memory"},
                                                   {"--budget-cpus"},
                                                   {"--clients"},
                                                   {"--peer"},
                                                   {"--replica"}})) {
    if (!arguments.has(option.name) || option.name == "--image" || option.name == "--timeout") continue;
    throw Error(fmt::format("a thin client cannot enforce {}. Set it on the server, and leave it out here",
                            option.name));
  }
  const std::string variable = arguments.value("--token-env").value_or("IRONCLAW_API_TOKEN");
  const std::string token = token_in(variable);
  // Not quoted, in case it is the token itself.
  if (token.empty() && arguments.has("--token-env"))
    throw Error("the variable that --token-env names is not set. Put the server's token in it");
  const std::string url = http::checked_server_url(
      given_url, "the control plane's URL (--controlplane or IRONCLAW_CONTROLPLANE_URL)");
  Policy defaults;
  defaults.image = arguments.value("--image").value_or("");
  if (const auto timeout = arguments.value("--timeout")) assign(defaults, {"timeout", *timeout, "--timeout"});
  auto tools = std::make_shared<http::RemoteTools>(url, token, variable, std::move(defaults));
  if (const auto address = arguments.value("--http")) {
    if (tools->is_on_loopback() &&
        Url(url).part(CURLUPART_PORT) == std::to_string(http::Address::parse(*address).port))
      throw Error(
          "this server would send each call to itself. Unset IRONCLAW_CONTROLPLANE_URL, and leave out "
          "--controlplane");
  }
  if (!token.empty() && !tools->is_on_loopback() && url.starts_with("http:"))
    remark("the token and the commands cross the network unencrypted. Prefer an https URL");
  return tools;
}

http::ServiceOptions service_options(const Arguments& arguments, const std::string& address) {
  http::ServiceOptions options{
      .address = http::Address::parse(address),
      .token = token_in(kAuthTokenVariable),
      .clients_file = arguments.has("--clients") ? typed_path(arguments.values("--clients").at(0)) : "",
      .server_names = arguments.values("--server-name"),
      .drain_delay = std::chrono::seconds(arguments.integer("--drain-delay", 2, 0, 600)),
      .drain_sessions = std::chrono::seconds(arguments.integer("--drain-sessions", 0, 0, 86400)),
      .drain_timeout = std::chrono::seconds(arguments.integer("--drain-timeout", 630, 0, 86400)),
      .peers = arguments.values("--peer"),
      .replica = replica_number(arguments).value_or(0),
      .relays = control_plane_url(arguments).has_value(),
      .log = remark,
  };
  // No program that the server starts has any use for it.
  ::unsetenv(kAuthTokenVariable);
  if (options.token.empty() && options.clients_file.empty() && !options.address.is_loopback()) {
    throw Error(
        fmt::format("anybody who reaches {} could run commands. Set {} or --auth-token, or listen on :PORT",
                    quote(address), kAuthTokenVariable));
  }
  const auto certificate = arguments.value("--tls-cert");
  const auto key = arguments.value("--tls-key");
  if (certificate.has_value() != key.has_value()) throw Error("TLS needs both --tls-cert and --tls-key");
  if (certificate && key) {
    options.tls = {decode_text_file(read_file(typed_path(*certificate))),
                   decode_text_file(read_file(typed_path(*key)))};
  }
  if (const auto file = arguments.value("--peer-ca"))
    options.peer_authorities = decode_text_file(read_file(typed_path(*file)));
  return options;
}

int run_serve(const Arguments& arguments) {
  SignalReader signals{SIGINT, SIGTERM, SIGHUP};
  std::optional<http::ServiceOptions> options;
  if (const auto address = arguments.value("--http")) options = service_options(arguments, *address);
  const auto url = control_plane_url(arguments);
  const std::shared_ptr<mcp::Tools> tools =
      url ? make_remote_tools(arguments, *url) : make_sandbox_tools(arguments);
  mcp::CallQueue queue = make_call_queue(arguments);
  options ? http::serve(tools, queue, signals, *options) : mcp::serve_stdio(*tools, queue, signals);
  return 0;
}

}  // namespace
}  // namespace ironctl::cli

int main(int argc, char** argv) {
  using namespace ironctl::cli;
  if (argv[0] == ironctl::kSupervisorName) return run_main(ironctl::run_supervisor);
  const std::vector<Subcommand> subcommands{mcp_serve_command(run_serve)};
  return run_command_line(subcommands, {argv + 1, argv + argc});
}
