#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <vector>

namespace ironctl {

using Clock = std::chrono::steady_clock;
// Where a state machine reads the time, so that a test can set it.
using TimeSource = std::function<Clock::time_point()>;

// One round of waiting: every party says what it waits for, then wait() runs the actions that are due.
// An action must expect that an earlier one of the same round has closed its descriptor.
class Poller {
 public:
  using Action = std::function<void()>;

  void on_readable(int fd, Action action) { add(fd, POLLIN, std::move(action)); }
  void on_writable(int fd, Action action) { add(fd, POLLOUT, std::move(action)); }
  void on_hangup(int fd, Action action) { add(fd, 0, std::move(action)); }
  // The other end of a socket has closed it, whether or not input is left to read.
  void on_end_of_input(int fd, Action action) { add(fd, POLLRDHUP, std::move(action)); }
  void at(Clock::time_point deadline, Action action);
  // Only ends the wait.
  void wake_at(Clock::time_point deadline) {
    at(deadline, [] {});
  }
  void wake_on(int fd) {
    on_readable(fd, [] {});
  }
  // After the others, whatever ended the wait.
  void on_round_end(Action action) { closers_.push_back(std::move(action)); }
  void wait();

 private:
  void add(int fd, short events, Action action);

  std::vector<pollfd> fds_;
  std::vector<Action> actions_;
  std::vector<Action> closers_;
  std::vector<std::pair<Clock::time_point, Action>> timers_;
};

// Adds a caller's own concerns to each round of a wait that somebody else runs. An action that
// throws gives the wait up.
using Watcher = std::function<void(Poller&)>;

}  // namespace ironctl
