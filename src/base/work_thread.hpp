#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace ironctl {

// One thread that runs jobs in order. It finishes those that it has before it ends.
class WorkThread {
 public:
  WorkThread();
  WorkThread(const WorkThread&) = delete;
  WorkThread& operator=(const WorkThread&) = delete;
  ~WorkThread();

  // The job must not throw.
  void post(std::function<void()> job);
  // Waits for the job, and throws what it threw.
  void call(const std::function<void()>& job);

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace ironctl
