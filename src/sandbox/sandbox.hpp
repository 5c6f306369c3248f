#pragma once

#include <map>
#include <memory>
#include <optional>
#include <variant>

#include "base/locations.hpp"
#include "base/work_thread.hpp"
#include "egress/gateway.hpp"
#include "image/image.hpp"
#include "sandbox/limits/limits.hpp"
#include "sandbox/namespaced_process.hpp"
#include "sandbox/result.hpp"
#include "sandbox/root_layout.hpp"
#include "sandbox/run_dir.hpp"
#include "sandbox/runsc.hpp"
#include "wire/link.hpp"
#include "workspace/host_view.hpp"

namespace ironctl {

// The longest argument that Linux, and so gVisor, passes to a program.
constexpr size_t kMaxScript = 128 * kKiB - 1;

struct Command {
  // For `sh -c`. If it is empty, `argv` is run instead.
  std::string script;
  std::vector<std::string> argv;
  std::optional<std::chrono::milliseconds> timeout;
  // The caller's, which it starts in if that is inside the workspace.
  std::string folder;
  // The bytes of stdin, or a pipe that yields them.
  std::variant<std::string, Fd> input;
  // Pipes to stream to. With no `out`, the result holds the output; with no `err`, both go to `out`.
  Fd out;
  Fd err;
};

// The current folder, or nothing if that has been removed.
std::string callers_folder();

// Each throws for a command that cannot be run, before a sandbox is spent on it.
void validate_script(std::string_view script);
void validate_command(const Command& command, const Image& image);

// One gVisor sandbox, from its launch to its removal. It boots by itself in the background; all else
// happens in the rounds of a Poller, on one thread at a time.
class Sandbox {
 public:
  // What it refers to outlives the sandbox.
  struct Blueprint {
    const Policy& policy;
    const Locations& locations;
    const CgroupParent& cgroups;
    WorkThread& parent_thread;
    Runsc runsc;
    Image image;
    std::unique_ptr<HostView> view;
    RootLayout root;
    IdMap ids;
    bool ahead = false;
    std::string session;
  };

  explicit Sandbox(Blueprint blueprint);

  [[nodiscard]] const std::string& name() const { return run_dir_.name(); }
  [[nodiscard]] const Image& image() const { return blueprint_.image; }

  // Waits for the boot and judges the containment; throws with a diagnosis if either fails.
  // False if `also` called kill() meanwhile.
  bool await_ready(const Watcher& also = {});
  // For one that has been waiting: whether it still runs, and is what a new one would be.
  [[nodiscard]] bool usable() {
    return !ending_ && !is_readable(process_->fd()) && !blueprint_.view->stale();
  }

  // Readable when usable() may have changed, or -1.
  [[nodiscard]] int news_fd() const { return blueprint_.view->fd(); }

  // Runs the sandbox's one command. None of its processes is left when the result is given.
  Result run(Command command, const Watcher& also = {});
  void signal(int number);
  // Whether a signal ended the command, or came after its end. Nobody waits for a stalled reader then.
  [[nodiscard]] bool hurried() const { return give_up_output_at_.has_value(); }
  // `reason` becomes a note in the result.
  void kill(const std::string& reason) { end_as(Outcome::kKilled, reason); }

 private:
  struct Running {
    Clock::time_point started;
    std::optional<std::chrono::milliseconds> timeout;
    Capture out;
    Capture err;
    bool streaming = false;
    bool signalled = false;
    std::optional<int> wait_status;
  };
  struct Ending {
    Outcome outcome;
    std::string reason;
  };

  void launch(const Fd& control);
  void send_setup();
  bool check_view();
  [[noreturn]] void fail_boot(const std::string& symptom);
  void handle(const wire::Frame& frame);
  void start(Command command);
  void watch(Poller& poller);
  void end_as(Outcome outcome, const std::string& reason);
  void hurry();
  void check_memory();
  Result conclude();

  Blueprint blueprint_;
  RunDir run_dir_;
  Limits limits_;
  std::optional<wire::Link> link_;
  std::optional<Gateway> gateway_;
  Fd runsc_output_;
  // After the above, so that it is dead before they go.
  std::optional<NamespacedProcess> process_;

  std::optional<wire::Report> report_;
  std::string containment_;
  std::optional<Running> running_;
  std::optional<Ending> ending_;
  Clock::time_point next_memory_check_;
  std::optional<Clock::time_point> answer_due_;
  std::optional<Clock::time_point> give_up_output_at_;
};

// Boots into `sandbox` and awaits it, again if the host's files changed under it meanwhile.
bool make_ready(std::unique_ptr<Sandbox>& sandbox, const std::function<std::unique_ptr<Sandbox>()>& boot,
                const Watcher& also = {});

}  // namespace ironctl
