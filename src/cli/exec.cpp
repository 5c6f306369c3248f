#include "base/error.hpp"
#include "cli/foreground.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"

namespace ironctl::cli {
namespace {

int run_exec(const Arguments& arguments) {
  if (arguments.has("-c") == !arguments.rest.empty()) {
    throw Error(
        "give the command in one of two ways: ironctl exec -c 'STRING', or ironctl exec -- PROGRAM ARG...");
  }
  SandboxFactory factory(policy_from(arguments), Locations::from_environment());
  return run_in_foreground(factory, factory.open_image(factory.policy().image),
                           {.script = arguments.value("-c").value_or(""), .argv = arguments.rest},
                           arguments.has("--json"));
}

}  // namespace

Subcommand exec_command() {
  return {.name = "exec",
          .summary = "Run a command in a fresh sandbox: -c STRING, or -- PROGRAM ARG...",
          .options = with_policy_options({{"-c", "STRING", "Run this with sh -c"},
                                          {"--json", "", "Print a result object instead of streaming"}}),
          .run = run_exec,
          .takes_rest = true};
}

}  // namespace ironctl::cli
