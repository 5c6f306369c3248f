// ironctl-http: `mcp serve` as an HTTP server or a thin client. Its libraries are too slow to load for
// ironctl.

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "cli/mcp_serve.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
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
  if (!value) return {};
  // The line ending of a file that it was read from is no part of it.
  std::string token(trim(*value));
  const auto fits_a_header = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (token.empty() || token.size() > 8 * kKiB || !std::all_of(token.begin(), token.end(), fits_a_header))
    throw Error(fmt::format("the token ({}) must be 1 to 8192 printable ASCII characters", variable));
  return token;
}

std::unique_ptr<mcp::Tools> make_remote_tools(const Arguments& arguments, const std::string& url) {
  for (const Option& option : with_policy_options({{"--warm"}, {"--session-idle"}})) {
    if (!arguments.has(option.name) || option.name == "--image" || option.name == "--timeout") continue;
    throw Error(fmt::format("a thin client cannot enforce {}. Set it on the server, and leave it out here",
                            option.name));
  }
  const std::string variable = arguments.value("--token-env").value_or("IRONCLAW_API_TOKEN");
  const std::string token = token_in(variable);
  // Not quoted, in case it is the token itself.
  if (token.empty() && arguments.has("--token-env"))
    throw Error("the variable that --token-env names is not set. Put the server's token in it");
  http::ControlPlane server(url, token, variable);
  if (const auto address = arguments.value("--http")) {
    if (server.is_on_loopback_at(http::Address::parse(*address).port))
      throw Error(
          "this server would send each call to itself. Unset IRONCLAW_CONTROLPLANE_URL, and leave out "
          "--controlplane");
  }
  if (!token.empty() && server.crosses_network_in_clear())
    remark("the token and the commands cross the network unencrypted. Prefer an https URL");

  Policy defaults;
  defaults.image = arguments.value("--image").value_or("");
  if (const auto timeout = arguments.value("--timeout")) assign(defaults, {"timeout", *timeout, "--timeout"});
  return std::make_unique<http::RemoteTools>(std::move(server), std::move(defaults));
}

http::ServiceOptions service_options(const Arguments& arguments, const std::string& address) {
  http::ServiceOptions options{
      .address = http::Address::parse(address),
      .token = token_in(kAuthTokenVariable),
      .server_names = arguments.values("--server-name"),
      .drain_delay = std::chrono::seconds(arguments.integer("--drain-delay", 2, 0, 600)),
      .drain_timeout = std::chrono::seconds(arguments.integer("--drain-timeout", 630, 0, 86400)),
      .relays = control_plane_url(arguments).has_value(),
      .log = remark,
  };
  // No program that the server starts has any use for it.
  ::unsetenv(kAuthTokenVariable);
  if (options.token.empty() && !options.address.is_loopback()) {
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
  return options;
}

int run_serve(const Arguments& arguments) {
  SignalReader signals{SIGINT, SIGTERM, SIGHUP};
  std::optional<http::ServiceOptions> options;
  if (const auto address = arguments.value("--http")) options = service_options(arguments, *address);
  const auto url = control_plane_url(arguments);
  const std::unique_ptr<mcp::Tools> tools =
      url ? make_remote_tools(arguments, *url) : make_sandbox_tools(arguments);
  mcp::CallQueue queue = make_call_queue(arguments);
  options ? http::serve(*tools, queue, signals, *options) : mcp::serve_stdio(*tools, queue, signals);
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
