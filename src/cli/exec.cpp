#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/relay.hpp"
#include "base/signals.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "sandbox/factory.hpp"

namespace ironctl::cli {
namespace {

// Streams a command's output to the caller's stdout and stderr.
class Streaming {
 public:
  explicit Streaming(Command& command) {
    command.out = out_.take_pipe();
    // Where both go to one place, they share a pipe all the way, which keeps their order.
    if (same_file(status_of(duplicate(STDOUT_FILENO)), status_of(duplicate(STDERR_FILENO)))) return;
    command.err = err_.emplace(STDERR_FILENO, "to stderr").take_pipe();
  }

  void finish() {
    if (err_) err_->finish();
    out_.finish();
  }

 private:
  OutputRelay out_{STDOUT_FILENO, "to stdout"};
  std::optional<OutputRelay> err_;
};

int run_exec(const Arguments& arguments) {
  if (arguments.has("-c") == !arguments.rest.empty()) {
    throw Error(
        "give the command in one of two ways: ironctl exec -c 'STRING', or ironctl exec -- PROGRAM ARG...");
  }
  SandboxFactory factory(policy_from(arguments), Locations::from_environment());
  Command command{.script = arguments.value("-c").value_or(""),
                  .argv = arguments.rest,
                  .timeout = factory.policy().timeout};
  Image image = factory.open_image(factory.policy().image);
  validate_command(command, image);

  std::optional<Streaming> streaming;
  Result result;
  {
    SignalReader signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    const std::unique_ptr<Sandbox> sandbox = factory.boot(std::move(image));
    const bool ready = sandbox->await_ready(
        [&](Poller& poller) { poller.on_readable(signals.fd(), [&] { sandbox->kill("interrupted"); }); });
    if (!ready) return 128 + signals.take().value_or(SIGKILL);

    command.input = relay_input(STDIN_FILENO);
    if (!arguments.has("--json")) streaming.emplace(command);
    result = sandbox->run(std::move(command), [&](Poller& poller) {
      poller.on_readable(signals.fd(), [&] {
        if (const auto number = signals.take()) sandbox->signal(*number);
      });
    });
    // They were meant for the command, which has ended.
    while (signals.take()) continue;
  }

  if (streaming) {
    streaming->finish();
    for (const std::string& note : result.notes) remark(note);
  } else {
    print_json(result.to_json());
  }
  return result.exit_code;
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
