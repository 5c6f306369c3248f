#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ironctl::mcp {

constexpr size_t kMaxWaitingCalls = 128;

// Runs tool calls, a bounded number at once, and holds a bounded number more in order of arrival.
class CallQueue {
 public:
  explicit CallQueue(size_t concurrency) : concurrency_(concurrency) {}
  CallQueue(const CallQueue&) = delete;
  CallQueue& operator=(const CallQueue&) = delete;
  // Waits for every call.
  ~CallQueue();

  [[nodiscard]] size_t concurrency() const { return concurrency_; }
  // False if it is full. The job must not throw.
  bool submit(const void* owner, std::function<void()> job);
  // Forgets the owner's job if it has not begun, and says whether it did.
  bool withdraw(const void* owner);

 private:
  void work();

  size_t concurrency_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<const void*, std::function<void()>>> waiting_;
  size_t running_ = 0;
  bool closing_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace ironctl::mcp
