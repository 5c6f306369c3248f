#include <fmt/core.h>

#include "base/error.hpp"
#include "cli/foreground.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "policy/settings.hpp"
#include "session/client.hpp"

namespace ironctl::cli {
namespace {

std::optional<std::chrono::milliseconds> timeout_for_session(const Arguments& arguments) {
  for (const Option& option : with_policy_options({})) {
    if (option.name != "--timeout" && arguments.has(option.name)) {
      throw Error(
          fmt::format("{} cannot change a running session, whose policy was set at its start. Leave it out",
                      option.name));
    }
  }
  Policy policy;
  if (const auto timeout = arguments.value("--timeout")) assign(policy, {"timeout", *timeout, "--timeout"});
  return policy.timeout;
}

int run_exec(const Arguments& arguments) {
  const ForegroundOptions options{.json = arguments.has("--json"), .terminal = arguments.has("-t")};
  Command command{.script = arguments.value("-c").value_or(""), .argv = arguments.rest};
  if (options.terminal && !arguments.has("-c") && command.argv.empty()) command.argv = {"sh"};
  if (arguments.has("-c") == !command.argv.empty()) {
    throw Error(
        "give the command in one of two ways: ironctl exec -c 'STRING', or ironctl exec -- PROGRAM ARG...");
  }
  if (const auto session = arguments.value("--session")) {
    command.timeout = timeout_for_session(arguments);
    const auto open = [&](const Watcher& watcher) {
      return connect_to_session(Locations::from_environment().state, *session, watcher);
    };
    return run_in_foreground(open, std::move(command), options);
  }
  SandboxFactory factory(policy_from(arguments), Locations::from_environment());
  return run_under_policy(factory, factory.open_image(factory.policy().image), std::move(command), options);
}

}  // namespace

Subcommand exec_command() {
  return {.name = "exec",
          .summary = "Run a command in a sandbox: -c STRING, or -- PROGRAM ARG...",
          .options = with_policy_options(
              {{"-c", "STRING", "Run this with sh -c"},
               {"-t", "", "Give it a terminal; with no command, run sh"},
               {"--session", "NAME", "Run it in this session, and not in a fresh sandbox"},
               {"--json", "", "Print a result object instead of streaming"}}),
          .run = run_exec,
          .takes_rest = true};
}

}  // namespace ironctl::cli
