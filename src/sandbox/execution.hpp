#pragma once

#include "egress/gateway.hpp"
#include "runtime/limits.hpp"
#include "runtime/namespaced_process.hpp"
#include "sandbox/command.hpp"
#include "sandbox/result.hpp"
#include "workspace/host_view.hpp"

namespace ironctl {

// The commands of a sandbox that is ready, and the deadlines and limits that the host keeps for them.
class Execution {
 public:
  struct Parts {
    const Policy& policy;
    const Image& image;
    wire::Link& link;
    Gateway& gateway;
    HostView& view;
    const Limits& limits;
    NamespacedProcess& process;
    std::string containment;
    std::string bundle;
    std::string state;
    // A session's. Otherwise it takes one command, and ends with that.
    bool lasting;
  };
  struct Ending {
    Outcome outcome;
    std::string reason;
  };
  using Id = uint32_t;
  // A sandbox that is no session gives its one command this.
  static constexpr Id kFirst = 1;

  explicit Execution(Parts parts);

  Id start(Command command);
  void signal(Id id, int number);
  void resize(Id id, const wire::TerminalSize& size);
  // Ends the command's processes. If the guest does not see to that, the sandbox ends.
  void cancel(Id id, Ending why);
  void kill(const std::string& reason) { end({Outcome::kKilled, reason}); }

  void watch(Poller& poller);
  void handle(const wire::Frame& frame);
  // Once the command has ended and its output is delivered.
  std::optional<Result> take_result(Id id);
  // Starts a command and waits for that.
  Result run(Command command, const Watcher& watcher = {});

  // Set once the sandbox is dead.
  [[nodiscard]] std::optional<Ending> ending() const { return dead_ ? ending_ : std::nullopt; }
  // What has happened since the last result, for a sandbox with no command to tell.
  void add_news(Result& result);
  // Is shown all output, that of background processes too.
  void set_tap(std::function<void(std::string_view)> tap);

 private:
  struct Running {
    Clock::time_point started;
    std::optional<std::chrono::milliseconds> timeout;
    Capture out;
    Capture err;
    bool streaming = false;
    bool signalled = false;
    std::optional<int> wait_status;
    std::optional<Ending> cancelled;
    std::optional<Clock::time_point> answer_due;
    std::optional<Clock::time_point> give_up_output_at;
  };

  void watch_command(Poller& poller, Id id, const Running& running);
  void expect_answer(Running& running) const;
  void end(const Ending& why);
  void notice_death();
  void check_memory();
  bool check_view();
  void ping();
  // No process but the init is left, and nothing has started since that was counted.
  [[nodiscard]] bool is_idle() const;
  void publish_processes(std::optional<uint32_t> count);

  Parts parts_;
  std::map<Id, Running> running_;
  Id next_id_ = kFirst;
  std::optional<Ending> ending_;
  bool dead_ = false;
  std::function<void(std::string_view)> tap_;
  Clock::time_point next_memory_check_;
  Clock::time_point next_ping_;
  bool pong_owed_ = false;
  // The count of processes is from after the last command.
  bool count_is_current_ = true;
  KernelFreezer sleep_;
  std::optional<uint32_t> processes_ = 1;
};

}  // namespace ironctl
