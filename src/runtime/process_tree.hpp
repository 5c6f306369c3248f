#pragma once

#include <sched.h>

#include <cstdint>
#include <vector>

#include "base/process_handle.hpp"

// The host's view of a sandbox's processes, for the limits that no cgroup enforces.
namespace ironctl {

// All zero if there is no such process.
struct ProcessStatus {
  char state = 0;
  uint64_t cpu_ticks = 0;  // its own, and those of the children that it has reaped
  uint64_t birth = 0;
};
ProcessStatus status_of_process(pid_t process);
uint64_t cpu_ticks_of_tree(pid_t root);

cpu_set_t allowed_cores();
// `count` of them, or all if there are no more. The same `seed` gives the same first ones.
cpu_set_t choose_cores(const cpu_set_t& from, size_t count, size_t seed);
// Sets the affinity of every thread of a process and of its descendants.
void pin_tree(pid_t root, const cpu_set_t& cores);

// gVisor's kernel spends a few percent of a core on timers even with nothing to run. This stops it.
class KernelFreezer {
 public:
  // `runsc` has booted.
  void set(pid_t runsc, bool asleep);

 private:
  ProcessHandle kernel_;
  bool asleep_ = false;
};

// Measures a booted sandbox: the file that holds all guest memory, tmpfs included, and the heap of
// gVisor's kernel, which pipes and sockets fill.
class MemoryGauge {
 public:
  // Throws if it cannot find them below the runsc process.
  explicit MemoryGauge(pid_t runsc);
  [[nodiscard]] uint64_t bytes() const;

 private:
  Fd guest_memory_;
  Fd kernel_statm_;
};

}  // namespace ironctl
