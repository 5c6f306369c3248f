#pragma once

#include "base/poller.hpp"
#include "sandbox/result.hpp"

namespace ironctl {

// Why ironctl ended a command or a sandbox. The reason becomes a note in the result.
struct Ending {
  Outcome outcome = Outcome::kKilled;
  std::string reason;
  // Only for a command that this has cut short. A later one, which is told the reason, must not follow it.
  std::string advice;
};

// The state of one command, as the host sees it. It does no I/O and reads no clock: its Sandbox tells it what
// has happened and when, and acts on the alarms that fall due.
//
//   kRunning -> kCancelling -> kDraining -> kDone
//       \________________________^
class Process {
 public:
  enum class State {
    kRunning,
    kCancelling,  // the init has been told to kill its processes
    kDraining,    // how it ended is known, and output may still be on its way
    kDone,
  };
  enum class Alarm {
    kTimeLimit,      // cancel it
    kNoAnswer,       // the init is stuck: end the sandbox
    kStalledOutput,  // drop the output that is left
  };
  struct Options {
    std::optional<std::chrono::milliseconds> timeout;
    // How long the init may take to confirm a signal. It has twice that for a cancellation.
    Clock::duration answer_time{};
    // The output goes to a reader, who may take its time once the command has ended.
    bool streaming = false;
  };

  Process(const Options& options, Clock::time_point now) : options_(options), started_(now) {}

  [[nodiscard]] State state() const { return state_; }

  // From the caller. Each returns whether the init must be told.
  [[nodiscard]] bool on_signal(Clock::time_point now);
  [[nodiscard]] bool on_cancel(Ending why, Clock::time_point now);

  // From the init. One that the state does not expect is ignored.
  void on_signal_delivered();
  void on_exit(int wait_status, Clock::time_point now);
  void on_cancelled();

  // A command that has already ended keeps its status, unless `output_lost`.
  void on_sandbox_end(const Ending& why, bool output_lost, Clock::time_point now);
  void on_output_end();

  // The earliest. It stays due until the event that answers it.
  [[nodiscard]] std::optional<std::pair<Clock::time_point, Alarm>> next_alarm() const;
  // The reason to cancel it with at kTimeLimit.
  [[nodiscard]] Ending time_limit_ending() const;

  // The exit code, the outcome, the duration and a note on any ending. Only in kDone.
  [[nodiscard]] Result result(Clock::time_point now) const;

 private:
  void hurry_output(Clock::time_point now);

  Options options_;
  Clock::time_point started_;
  State state_ = State::kRunning;
  int wait_status_ = 0;
  std::optional<Ending> ending_;  // takes the place of the wait status
  bool signalled_ = false;
  std::optional<Clock::time_point> answer_due_;
  std::optional<Clock::time_point> output_due_;
};

}  // namespace ironctl
