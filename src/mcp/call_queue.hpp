#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace ironctl::mcp {

constexpr size_t kMaxRunningStops = 8;
constexpr size_t kMaxWaitingStops = 32;
// As many as there may be connections.
constexpr size_t kMaxForwarded = 512;

// Runs tool calls, a bounded number at once, and holds a bounded number more in order of arrival.
class CallQueue {
 public:
  // Each has its own workers and bounds, so that a stop never waits for the commands that it should end,
  // and two full replicas never wait for each other.
  enum class Lane { kOrdinary, kStop, kForwarded };

  // The bounds of the ordinary lane.
  CallQueue(size_t concurrency, size_t max_waiting)
      : lanes_{{{concurrency, max_waiting}, {kMaxRunningStops, kMaxWaitingStops}, {kMaxForwarded, 0}}} {}
  CallQueue(const CallQueue&) = delete;
  CallQueue& operator=(const CallQueue&) = delete;
  // Waits for every call.
  ~CallQueue();

  struct Load {
    size_t running = 0;
    size_t waiting = 0;
    uint64_t turned_away = 0;
  };
  // Of all lanes together.
  [[nodiscard]] Load load();
  // For a caller who found the lane full.
  [[nodiscard]] std::string busy_message(Lane lane = Lane::kOrdinary) const;
  // False if the lane is full. Throws an Error, with nothing queued, if the lane has no worker and none can
  // start. The job must not throw.
  bool submit(const void* owner, std::function<void()> job, Lane lane = Lane::kOrdinary);
  // Forgets the owner's job if it has not begun, and says whether it did.
  bool withdraw(const void* owner);

 private:
  struct LaneState {
    size_t concurrency = 0;
    size_t max_waiting = 0;
    size_t running = 0;
    std::deque<std::pair<const void*, std::function<void()>>> waiting;
    std::condition_variable changed;
    std::vector<std::thread> workers;
  };

  void add_worker(LaneState& lane);
  void work(LaneState& lane);

  std::mutex mutex_;
  std::array<LaneState, 3> lanes_;
  uint64_t turned_away_ = 0;
  bool closing_ = false;
};

}  // namespace ironctl::mcp
