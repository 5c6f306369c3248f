#include "runtime/limits.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/error.hpp"

namespace ironctl {

Limits::Limits(const Policy& policy, const CgroupParent& parent, const std::string& name)
    : policy_(policy), cgroup_(parent, name) {
  if (policy.require_cgroups && !(cgroup_.limits_memory() && cgroup_.limits_cpu())) {
    throw Error(fmt::format("--require-cgroups is set, and this user cannot make a {} cgroup. {}",
                            cgroup_.limits_memory() ? "cpu" : "memory", kHowToGetCgroups));
  }
  const cpu_set_t allowed = allowed_cores();
  const auto whole_cores = static_cast<size_t>(std::ceil(policy.cpus));
  // Names are random, which spreads sandboxes over the cores.
  const size_t seed = std::hash<std::string>()(name) % CPU_SETSIZE;
  // Never fewer than two, as a boot on one core takes a third longer.
  boot_cores_ = choose_cores(allowed, std::max<size_t>(whole_cores, 2), seed);
  cores_ = cgroup_.limits_cpu() ? allowed : choose_cores(allowed, whole_cores, seed);
}

void Limits::engage(pid_t runsc) {
  // The cgroup has room for a writable root too, which processes must not take.
  if (!cgroup_.limits_memory() || policy_.memory_for_root() > 0) gauge_.emplace(runsc);
  if (cgroup_.limits_cpu()) cgroup_.limit_cpu(policy_.cpus);
  if (!CPU_EQUAL(&cores_, &boot_cores_)) pin_tree(runsc, cores_);
}

bool Limits::out_of_memory() const {
  return (cgroup_.limits_memory() && cgroup_.oom_kills() > 0) || (gauge_ && gauge_->bytes() > policy_.memory);
}

Clock::duration Limits::check_interval() const {
  // A cgroup holds the line itself. The watchdog lets through what can be allocated between two looks.
  return std::chrono::milliseconds(cgroup_.limits_memory() ? 250 : 10);
}

std::string Limits::describe() const {
  const std::string cgroup = fmt::format("cgroup v{}", cgroup_.version());
  return fmt::format("memory={} ({}), cpus={} ({})", format_size(policy_.memory),
                     !cgroup_.limits_memory()        ? "watchdog; no cgroup"
                     : policy_.memory_for_root() > 0 ? "watchdog; with the root, " + cgroup
                                                     : cgroup,
                     cgroup_.limits_cpu() ? policy_.cpus : CPU_COUNT(&cores_),
                     cgroup_.limits_cpu() ? cgroup : "affinity; no cgroup");
}

}  // namespace ironctl
