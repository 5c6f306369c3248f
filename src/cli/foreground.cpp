#include "cli/foreground.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "base/files.hpp"
#include "base/relay.hpp"
#include "base/signals.hpp"
#include "cli/output.hpp"
#include "cli/terminal.hpp"
#include "session/one_shot.hpp"
#include "session/shared.hpp"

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

  [[nodiscard]] bool finishes_within(int wait_ms) const {
    return is_readable(out_.done_fd(), wait_ms) && (!err_ || is_readable(err_->done_fd(), wait_ms));
  }

  void finish() {
    if (err_) err_->finish();
    out_.finish();
  }

 private:
  OutputRelay out_{STDOUT_FILENO, "to stdout"};
  std::optional<OutputRelay> err_;
};

// Null if a signal came first, which is then left to be read.
std::unique_ptr<Runner> open_unless_signalled(const OpenRunner& open, const SignalReader& signals) {
  try {
    return open([&](Poller& poller) {
      poller.on_readable(signals.fd(), [] { throw Error("interrupted", ECANCELED); });
    });
  } catch (const Error& error) {
    if (error.code() != ECANCELED) throw;
    return nullptr;
  }
}

}  // namespace

int run_in_foreground(const OpenRunner& open, Command command, const ForegroundOptions& options) {
  command.directory = callers_directory();
  std::optional<InputRelay> input;
  std::optional<Streaming> streaming;
  std::optional<RawTerminal> raw;
  Result result;
  {
    SignalReader signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    SignalReader resizes{SIGWINCH};
    const std::unique_ptr<Runner> runner = open_unless_signalled(open, signals);
    if (!runner) return 128 + signals.take().value_or(SIGKILL);
    if (options.terminal) {
      command.terminal = terminal_size();
      command.terminal_type = environment_variable("TERM").value_or("xterm");
      raw.emplace();
    }
    if (!options.without_input) command.input = input.emplace(STDIN_FILENO).take_pipe();
    if (!options.json) streaming.emplace(command);
    result = runner->run(std::move(command), [&](Poller& poller) {
      poller.on_readable(signals.fd(), [&] {
        if (const auto number = signals.take()) runner->signal(*number);
      });
      if (runner->take_stop() && raw) {
        // Its last words, which put the terminal in order, are on their way.
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        raw.reset();
        suspend_job();
        raw.emplace();
        runner->signal(SIGCONT);
        runner->resize(terminal_size());
      }
      poller.on_readable(resizes.fd(), [&] {
        if (resizes.take() && options.terminal) runner->resize(terminal_size());
      });
    });
    // They were meant for the command, which has ended.
    while (signals.take()) continue;
  }

  if (streaming) {
    if (result.interrupted && !streaming->finishes_within(500))
      return result.exit_code == 0 ? kExitFailure : result.exit_code;
    streaming->finish();
    raw.reset();
    for (const std::string& note : result.notes) remark(note);
  } else {
    raw.reset();
    print_json(result.to_json());
  }
  if (input) input->check();
  input.reset();
  if (options.on_result) options.on_result(result);
  return result.exit_code;
}

int run_under_policy(SandboxFactory& factory, const Image& image, Command command,
                     const ForegroundOptions& options, const OpenRunner& fresh) {
  command.shell = shell_for(factory.policy(), image);
  validate_command(command, image);
  command.timeout = factory.policy().timeout;
  const auto open = [&](const Watcher& watcher) -> std::unique_ptr<Runner> {
    if (factory.policy().shared) return SharedSandboxes(factory).connect(image, watcher);
    if (auto booted = fresh ? fresh(watcher) : nullptr) return booted;
    auto runner = std::make_unique<OneShot>(factory);
    runner->prepare(image, watcher);
    return runner;
  };
  return run_in_foreground(open, std::move(command), options);
}

}  // namespace ironctl::cli
