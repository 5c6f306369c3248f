#include "runtime/cgroup.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

// Swap is not accounted on every kernel.
void write_if_present(const std::string& path, std::string_view value) {
  if (exists(path)) write_control_file(path, value);
}

}  // namespace

uint64_t cpu_quota(double cpus) {
  return std::llround(cpus * kCpuPeriod);
}

Cgroup::Cgroup(const CgroupParent& parent, const std::string& name) : own_(parent) {
  for (std::string* directory : {&own_.memory, &own_.cpu, &own_.pids}) {
    if (!directory->empty()) directory->append("/").append(name);
  }
}

std::vector<std::string> Cgroup::directories() const {
  std::set<std::string> distinct{own_.memory, own_.cpu, own_.pids};
  distinct.erase("");
  return {distinct.begin(), distinct.end()};
}

CgroupEntrance Cgroup::create(const Policy& policy) const {
  CgroupEntrance entrance;
  for (const std::string& directory : directories()) {
    make_dirs(directory, 0755);
    if (version() == 1) {
      entrance.task_files.push_back(open_at(AT_FDCWD, directory + "/tasks", O_WRONLY));
    } else {
      entrance.directory = open_dir(directory);
    }
  }
  const std::string bytes = std::to_string(policy.memory + policy.memory_for_root());
  if (limits_memory() && version() == 1) {
    write_control_file(own_.memory + "/memory.limit_in_bytes", bytes);
    write_if_present(own_.memory + "/memory.memsw.limit_in_bytes", bytes);
    write_control_file(own_.memory + "/memory.swappiness", "0");
    // A parent that has turned the OOM killer off would pass that on, and the sandbox would hang.
    write_control_file(own_.memory + "/memory.oom_control", "0");
  } else if (limits_memory()) {
    write_control_file(own_.memory + "/memory.max", bytes);
    write_if_present(own_.memory + "/memory.swap.max", "0");
    write_control_file(own_.memory + "/memory.oom.group", "1");
  }
  if (!own_.pids.empty())
    write_control_file(own_.pids + "/pids.max", std::to_string(host_task_limit(policy.pids)));
  return entrance;
}

void Cgroup::limit_cpu(double cpus) const {
  if (version() == 2)
    return write_control_file(own_.cpu + "/cpu.max", fmt::format("{} {}", cpu_quota(cpus), kCpuPeriod));
  try {
    write_control_file(own_.cpu + "/cpu.cfs_quota_us", std::to_string(cpu_quota(cpus)));
  } catch (const Error& error) {
    // v1 refuses a quota above a parent's, and that tighter one holds.
    if (error.code() != EINVAL) throw;
  }
}

void Cgroup::set_background(bool background) const {
  if (!limits_cpu()) return;
  const int usual = version() == 1 ? 1024 : 100;
  write_if_present(own_.cpu + (version() == 1 ? "/cpu.shares" : "/cpu.weight"),
                   std::to_string(background ? usual / 16 : usual));
}

uint64_t Cgroup::oom_kills() const {
  constexpr std::string_view kCounter = "oom_kill ";
  for (const std::string& line :
       split(read_file(own_.memory + (version() == 1 ? "/memory.oom_control" : "/memory.events")), '\n')) {
    if (line.starts_with(kCounter)) return to_integer(line.substr(kCounter.size())).value_or(0);
  }
  return 0;
}

}  // namespace ironctl
