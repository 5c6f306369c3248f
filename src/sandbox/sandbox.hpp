#pragma once

#include "egress/gateway.hpp"
#include "sandbox/command.hpp"
#include "sandbox/container.hpp"
#include "sandbox/plan.hpp"
#include "sandbox/process.hpp"

namespace ironctl {

// A sandbox that has booted and passed its containment check. It runs commands, and keeps their deadlines and
// its limits whatever the guest does. All of that happens in the rounds of a Poller, on one thread at a time.
//
//   kRunning <-> kPaused
//       \___________\____> kEnding -> kEnded
class Sandbox {
 public:
  enum class State {
    kRunning,
    kPaused,  // it has no process but the init, and costs no CPU until it is needed
    kEnding,  // it has been killed, and what the guest had sent is still being read
    kEnded,   // none of its processes is left
  };
  struct Parts {
    std::shared_ptr<const SandboxPlan> plan;
    std::unique_ptr<wire::Link> link;
    std::unique_ptr<Gateway> gateway;
    std::unique_ptr<Container> container;
    std::string containment;
    TimeSource now = Clock::now;
  };
  using Id = uint32_t;

  // Opens the published ports, and throws if one is taken.
  explicit Sandbox(Parts parts);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  [[nodiscard]] const SandboxPlan& plan() const { return *plan_; }
  [[nodiscard]] const Container& container() const { return *container_; }
  [[nodiscard]] State state() const { return state_; }
  // Set from kEnding on.
  [[nodiscard]] const std::optional<Ending>& ending() const { return ending_; }

  // Whether it can take a command now. If the host has changed so that it must not, this ends it.
  bool verify();
  // Call verify() first. Throws if the sandbox has ended, the command is not valid, or a path cannot be
  // covered.
  Id spawn(Command command);
  void signal(Id id, int number);
  void resize(Id id, const wire::TerminalSize& size);
  // Ends the command's processes. A sandbox for one command ends with them, as does one whose init is stuck.
  void cancel(Id id, const Ending& why);
  // Whether a signal has stopped it since the last call, as Ctrl-Z does. SIGCONT takes it up again.
  bool take_stop(Id id) { return running_.contains(id) && std::exchange(running_.at(id).stopped, false); }
  // Once the command has ended and its output is delivered. The id is unknown from then on.
  std::optional<Result> take_result(Id id);

  // Both happen by themselves when the sandbox falls idle, and when it is needed again.
  void pause();
  void resume();
  // Kills it. The first reason is the one that commands are told.
  void close(const Ending& why);
  // The same, for an owner that will poll no more. Returns what any command that is left would be told.
  Result close_and_wait(const Ending& why);

  void watch(Poller& poller);
  // It is shown all output, that of background processes too.
  void set_tap(std::function<void(std::string_view)> tap);
  // For the commands that are running, or else for the next result.
  void add_note(const std::string& note, bool to_next_result = false);

 private:
  struct Running {
    Process process;
    Capture out;
    Capture err;
    std::vector<std::string> notes;
    // Of stdout and of stderr: programs write a complaint in several pieces.
    std::array<std::string, 2> unfinished_lines;
    Caller caller;
    size_t lookups = 0;
    std::string report;
    bool stopped = false;
    bool prints_files = false;  // it is one of the init's tools, and its stdout is not for people
  };

  [[nodiscard]] bool is_alive() const { return state_ == State::kRunning || state_ == State::kPaused; }
  // No process but the init is left, and nothing has started since that was counted.
  [[nodiscard]] bool is_idle() const;
  void handle(const wire::Frame& frame);
  void advance();
  void advance(Id id, Process& process);
  void finish_ending();
  // After a single command, whether the sandbox must still last for what that has written to the network.
  bool is_draining_network();
  void check_memory();
  [[nodiscard]] std::optional<std::string> explain(std::string_view complaint, Running& running) const;
  void on_output(uint32_t stream, std::string_view bytes);
  // Each returns whether what the guest has sent so far may be let out.
  bool on_file_events();
  bool check_files(FileCheck::Occasion occasion);
  // Ends every process and drops what they have sent, and keeps the sandbox if it is to last.
  void purge(const std::string& cause);
  void check_health();
  void count_processes();
  void set_process_count(std::optional<uint32_t> count);
  void finish_result(Result& result, std::vector<std::string> notes);

  std::shared_ptr<const SandboxPlan> plan_;
  std::unique_ptr<wire::Link> link_;
  std::unique_ptr<Gateway> gateway_;
  std::unique_ptr<Container> container_;
  std::string containment_;
  TimeSource now_;

  State state_ = State::kRunning;
  std::optional<Ending> ending_;
  std::map<Id, Running> running_;
  Id next_id_ = 1;
  std::function<void(std::string_view)> tap_;
  std::vector<std::string> notes_;  // for the next result
  // How many kPurged are yet to come. Until the last, what the guest sends may hold a secret.
  int purges_ = 0;
  bool ended_for_exposure_ = false;
  bool files_are_final_ = false;  // they have been checked since the last process ended for good

  std::optional<Clock::time_point> network_drained_by_;
  Clock::time_point next_memory_check_;
  Clock::time_point next_health_check_;
  std::optional<uint32_t> process_count_ = 1;
  bool ping_unanswered_ = false;
  bool count_is_current_ = true;  // no command has run since the last ping
};

}  // namespace ironctl
