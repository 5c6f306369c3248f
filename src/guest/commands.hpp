#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "wire/link.hpp"

namespace ironctl::guest {

// The commands that the host has started, from their pipes to their exit status.
class Commands {
 public:
  explicit Commands(wire::Link& link) : link_(link) {}

  void start(uint32_t id, const wire::Start& request);
  void signal(uint32_t id, int number);
  // Collects every child that has ended, orphans included.
  void reap();
  // Tells the host of each command that has ended and whose output is sent.
  void report_finished();

 private:
  struct Command {
    pid_t pid = 0;
    std::optional<int> wait_status;
  };

  void conclude(uint32_t id, int wait_status);

  wire::Link& link_;
  std::map<uint32_t, Command> commands_;
};

}  // namespace ironctl::guest
