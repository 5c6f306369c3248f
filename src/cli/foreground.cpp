#include "cli/foreground.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "base/relay.hpp"
#include "base/signals.hpp"
#include "cli/output.hpp"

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

}  // namespace

int run_in_foreground(SandboxFactory& factory, const Image& image, Command command, bool json) {
  validate_command(command, image);
  command.timeout = factory.policy().timeout;
  command.folder = callers_folder();
  std::optional<InputRelay> input;
  std::optional<Streaming> streaming;
  Result result;
  bool hurried = false;
  {
    SignalReader signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    std::unique_ptr<Sandbox> sandbox;
    const bool ready = make_ready(
        sandbox, [&] { return factory.boot(image); },
        [&](Poller& poller) { poller.on_readable(signals.fd(), [&] { sandbox->kill("interrupted"); }); });
    if (!ready) return 128 + signals.take().value_or(SIGKILL);

    command.input = input.emplace(STDIN_FILENO).take_pipe();
    if (!json) streaming.emplace(command);
    result = sandbox->run(std::move(command), [&](Poller& poller) {
      poller.on_readable(signals.fd(), [&] {
        if (const auto number = signals.take()) sandbox->signal(*number);
      });
    });
    hurried = sandbox->hurried();
    // They were meant for the command, which has ended.
    while (signals.take()) continue;
  }

  if (streaming) {
    if (hurried && !streaming->finishes_within(500))
      return result.exit_code == 0 ? kExitFailure : result.exit_code;
    streaming->finish();
    for (const std::string& note : result.notes) remark(note);
  } else {
    print_json(result.to_json());
  }
  input->check();
  return result.exit_code;
}

}  // namespace ironctl::cli
