#pragma once

#include <future>
#include <memory>
#include <string>

#include "base/fd.hpp"

namespace ironctl {

// The caller's stdin, stdout and stderr may block, and cannot be made non-blocking because other programs
// share them. A thread for each copies to or from a pipe of our own, so no deadline waits on them.

class InputRelay {
 public:
  explicit InputRelay(int fd);
  InputRelay(const InputRelay&) = delete;
  InputRelay& operator=(const InputRelay&) = delete;
  // What is typed on a terminal from then on is left for others to read.
  ~InputRelay() { unwanted_->raise(); }

  // The end to read from.
  Fd take_pipe() { return std::move(pipe_); }
  // Throws if the pipe has ended because reading failed. It does not wait.
  void check();

 private:
  bool terminal_;
  Fd pipe_;
  std::shared_ptr<Event> unwanted_ = std::make_shared<Event>();
  std::future<void> outcome_;
};

class OutputRelay {
 public:
  OutputRelay(int fd, const std::string& subject);

  // The end to write to. It breaks when the real one does.
  Fd take_pipe() { return std::move(pipe_); }
  // Readable once the pipe has closed and all is written, or writing has failed.
  [[nodiscard]] int done_fd() const { return done_.get(); }
  // Waits for that. Throws if writing failed, unless the reader merely left.
  void finish();

 private:
  Fd pipe_;
  Fd done_;
  std::future<void> outcome_;
};

}  // namespace ironctl
