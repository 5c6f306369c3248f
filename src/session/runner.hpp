#pragma once

#include "sandbox/command.hpp"
#include "sandbox/result.hpp"

namespace ironctl {

// Where one command runs: in a sandbox that this process owns, or through a supervisor.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  // Call it once. It throws only if the command did not run, or ironctl failed and has ended it.
  // The other three are for the actions that `watcher` adds.
  virtual Result run(Command command, const Watcher& watcher) = 0;
  virtual void signal(int number) = 0;
  virtual void resize(const wire::TerminalSize& size) = 0;
  virtual void cancel(const std::string& reason) = 0;
  // Whether the command has been stopped since the last call, and its caller may stop too. A process that
  // owns its sandbox may not, as it keeps the deadlines.
  virtual bool take_stop() { return false; }
};

}  // namespace ironctl
