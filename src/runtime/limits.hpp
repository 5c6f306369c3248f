#pragma once

#include <optional>

#include "base/poller.hpp"
#include "runtime/cgroup.hpp"
#include "runtime/process_tree.hpp"

namespace ironctl {

constexpr std::string_view kHowToGetCgroups =
    "Log in with a systemd user session on cgroup v2 (package dbus-user-session; `loginctl enable-linger` "
    "for a service account), give the service Delegate=yes, or run as root";

// One sandbox's limits on memory and CPU: by cgroups where there are some, else by a watchdog and affinity.
class Limits {
 public:
  // Throws if the policy requires cgroups and there are none.
  Limits(const Policy& policy, const CgroupParent& parent, const std::string& name);

  [[nodiscard]] const Cgroup& cgroup() const { return cgroup_; }
  // gVisor tells the guest as many cores as it boots on, and programs size their work by that.
  [[nodiscard]] const cpu_set_t& boot_cores() const { return boot_cores_; }

  // Call it after the boot and before any command.
  void engage(pid_t runsc);
  // From the cgroup's own counter or the watchdog's reading; an exit code would not tell.
  [[nodiscard]] bool out_of_memory() const;
  [[nodiscard]] Clock::duration check_interval() const;
  // For the containment line, naming what enforces each limit.
  [[nodiscard]] std::string describe() const;

 private:
  const Policy& policy_;
  Cgroup cgroup_;
  cpu_set_t boot_cores_{};
  cpu_set_t cores_{};
  std::optional<MemoryGauge> gauge_;
};

}  // namespace ironctl
