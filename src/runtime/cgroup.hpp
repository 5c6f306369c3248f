#pragma once

#include <vector>

#include "base/fd.hpp"
#include "policy/policy.hpp"
#include "runtime/cgroup_parent.hpp"

namespace ironctl {

constexpr uint64_t kCpuPeriod = 100'000;  // microseconds

uint64_t cpu_quota(double cpus);

// Only a backstop: one guest process costs up to eight host tasks, and gVisor dies where it is refused one.
constexpr uint64_t host_task_limit(uint64_t guest_processes) {
  return guest_processes * 12 + 1024;
}

// How a new process gets in. Both ways avoid the kernel's slow path for moving a process.
struct CgroupEntrance {
  Fd directory;                // v2: for clone3
  std::vector<Fd> task_files;  // v1: the child writes "0" to each
};

// One sandbox's cgroups. Its RunDir removes them, so that a sweep can do the same.
class Cgroup {
 public:
  Cgroup(const CgroupParent& parent, const std::string& name);

  [[nodiscard]] std::vector<std::string> directories() const;
  // With the limits on memory and tasks.
  [[nodiscard]] CgroupEntrance create(const Policy& policy) const;
  // Apart, because the boot is not the command's work and need not be slowed.
  void limit_cpu(double cpus) const;
  // In the background it gets a sixteenth of the CPU that its neighbours get, when they want it.
  void set_background(bool background) const;

  [[nodiscard]] int version() const { return own_.version; }
  [[nodiscard]] bool limits_memory() const { return !own_.memory.empty(); }
  [[nodiscard]] bool limits_cpu() const { return !own_.cpu.empty(); }
  [[nodiscard]] uint64_t oom_kills() const;

 private:
  CgroupParent own_;
};

}  // namespace ironctl
