#pragma once

#include <sys/types.h>

#include <map>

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

 private:
  void conclude(uint32_t id, int wait_status);

  wire::Link& link_;
  std::map<uint32_t, pid_t> running_;
};

}  // namespace ironctl::guest
