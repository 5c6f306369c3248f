#include "mcp/call_queue.hpp"

#include <fmt/core.h>

#include <system_error>

#include "base/error.hpp"
#include "base/log.hpp"

namespace ironctl::mcp {

CallQueue::~CallQueue() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  for (LaneState& lane : lanes_) {
    lane.changed.notify_all();
    for (std::thread& worker : lane.workers) worker.join();
  }
}

CallQueue::Load CallQueue::load() {
  const std::lock_guard lock(mutex_);
  Load load{.turned_away = turned_away_};
  for (const LaneState& lane : lanes_) {
    load.running += lane.running;
    load.waiting += lane.waiting.size();
  }
  return load;
}

std::string CallQueue::busy_message(Lane lane) const {
  const LaneState& state = lanes_.at(static_cast<size_t>(lane));
  return fmt::format(
      "the server is busy: {} {} are running and {} are waiting, which is the limit. Try again shortly",
      state.concurrency, lane == Lane::kStop ? "stops" : "calls", state.max_waiting);
}

bool CallQueue::submit(const void* owner, std::function<void()> job, Lane lane) {
  const std::lock_guard lock(mutex_);
  LaneState& state = lanes_.at(static_cast<size_t>(lane));
  const size_t jobs = state.running + state.waiting.size();
  if (jobs >= state.concurrency + state.max_waiting) {
    ++turned_away_;
    return false;
  }
  if (state.workers.size() < std::min(state.concurrency, jobs + 1)) add_worker(state);
  state.waiting.emplace_back(owner, std::move(job));
  state.changed.notify_one();
  return true;
}

void CallQueue::add_worker(LaneState& lane) {
  try {
    lane.workers.emplace_back([this, &lane] { work(lane); });
  } catch (const std::system_error& error) {
    if (lane.workers.empty()) throw os_error(error.code().value(), "start a thread for the call");
    log(LogLevel::kWarning, "a call waits for a busy worker, as no other can start", error);
  }
}

bool CallQueue::withdraw(const void* owner) {
  const std::lock_guard lock(mutex_);
  size_t erased = 0;
  for (LaneState& lane : lanes_)
    erased += std::erase_if(lane.waiting, [owner](const auto& entry) { return entry.first == owner; });
  return erased > 0;
}

void CallQueue::work(LaneState& lane) {
  std::unique_lock lock(mutex_);
  while (true) {
    lane.changed.wait(lock, [&] { return closing_ || !lane.waiting.empty(); });
    if (lane.waiting.empty()) return;
    const std::function<void()> job = std::move(lane.waiting.front().second);
    lane.waiting.pop_front();
    ++lane.running;
    lock.unlock();
    job();
    lock.lock();
    --lane.running;
  }
}

}  // namespace ironctl::mcp
