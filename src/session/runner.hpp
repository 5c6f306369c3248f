#pragma once

#include "sandbox/command.hpp"
#include "sandbox/result.hpp"

namespace ironctl {

// Where one command runs: in a sandbox of its own, or in a session.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  // The other three are for the actions that `watcher` adds.
  virtual Result run(Command command, const Watcher& watcher) = 0;
  virtual void signal(int number) = 0;
  virtual void resize(const wire::TerminalSize& size) = 0;
  virtual void cancel(const std::string& reason) = 0;
};

}  // namespace ironctl
