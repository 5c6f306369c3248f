#include "base/poller.hpp"

#include <algorithm>
#include <climits>

#include "base/error.hpp"

namespace ironctl {

void Poller::add(int fd, short events, Action action) {
  fds_.push_back({fd, events, 0});
  actions_.push_back(std::move(action));
}

void Poller::at(Clock::time_point deadline, Action action) {
  timers_.emplace_back(deadline, std::move(action));
}

void Poller::wait() {
  int wait_ms = -1;
  for (const auto& [deadline, action] : timers_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int bounded = static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX));
    if (wait_ms < 0 || bounded < wait_ms) wait_ms = bounded;
  }
  if (::poll(fds_.data(), fds_.size(), wait_ms) < 0 && errno != EINTR) throw os_error(errno, "poll");
  for (size_t i = 0; i < fds_.size(); ++i) {
    if (fds_[i].revents != 0) actions_[i]();
  }
  for (const auto& [deadline, action] : timers_) {
    if (deadline <= Clock::now()) action();
  }
  for (const Action& action : closers_) action();
}

}  // namespace ironctl
