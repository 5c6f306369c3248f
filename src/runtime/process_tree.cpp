#include "runtime/process_tree.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

// Calls `visit` for each thread, nearest the root first, until it returns false.
template <typename Visit>
void walk_tree(pid_t root, const Visit& visit) {
  std::vector<pid_t> processes{root};
  for (size_t next = 0; next < processes.size(); ++next) {
    const pid_t process = processes[next];
    for (const std::string& thread : list_dir_if_readable(fmt::format("/proc/{}/task", process))) {
      if (!visit(process, std::stoi(thread))) return;
      const auto children = try_read_file(fmt::format("/proc/{}/task/{}/children", process, thread));
      for (const std::string& child : split(children.value_or(""), ' '))
        processes.push_back(std::stoi(child));
    }
  }
}

// 0 if there is none.
pid_t kernel_below(pid_t runsc) {
  pid_t kernel = 0;
  walk_tree(runsc, [&](pid_t process, pid_t thread) {
    if (process == thread &&
        try_read_file(fmt::format("/proc/{}/cmdline", process)).value_or("").starts_with("runsc-sandbox"))
      kernel = process;
    return kernel == 0;
  });
  return kernel;
}

// By pidfd, since /proc/PID/fd is unreadable where the sandbox runs as a subordinate id.
Fd take_guest_memory(pid_t process) {
  constexpr int kHighestFd = 2048;
  const ProcessHandle handle = ProcessHandle::open(process);
  for (int number = 3; handle && number < kHighestFd; ++number) {
    Fd copy = handle.copy_of_its_fd(number);
    if (copy && contains(read_link(AT_FDCWD, path_of(copy)), "memfd:runsc-memory")) return copy;
  }
  return {};
}

}  // namespace

ProcessStatus status_of_process(pid_t process) {
  const std::string text = try_read_file(fmt::format("/proc/{}/stat", process)).value_or("");
  // After the name, which may have spaces, comes the third field of proc(5).
  const std::vector<std::string> fields = split(text.substr(text.rfind(')') + 1), ' ');
  if (fields.size() < 20) return {};
  const auto field = [&](size_t number) { return to_integer(fields[number - 3]).value_or(0); };
  return {fields[0][0], field(14) + field(15) + field(16) + field(17), field(22)};
}

uint64_t cpu_ticks_of_tree(pid_t root) {
  uint64_t ticks = 0;
  walk_tree(root, [&](pid_t process, pid_t thread) {
    if (process == thread) ticks += status_of_process(process).cpu_ticks;
    return true;
  });
  return ticks;
}

cpu_set_t allowed_cores() {
  cpu_set_t cores;
  check(::sched_getaffinity(0, sizeof cores, &cores), "read the CPU affinity");
  return cores;
}

cpu_set_t choose_cores(const cpu_set_t& from, size_t count, size_t seed) {
  std::vector<int> numbers;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &from)) numbers.push_back(core);
  }
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (size_t i = 0; i < std::min(count, numbers.size()); ++i)
    CPU_SET(numbers[(seed + i) % numbers.size()], &chosen);
  return chosen;
}

void pin_tree(pid_t root, const cpu_set_t& cores) {
  // A thread that is not pinned yet may start another, so go round until nothing changes.
  constexpr int kMostRounds = 10;
  bool changed = true;
  for (int round = 0; changed && round < kMostRounds; ++round) {
    changed = false;
    walk_tree(root, [&](pid_t /*process*/, pid_t thread) {
      cpu_set_t current;
      if (::sched_getaffinity(thread, sizeof current, &current) < 0 || CPU_EQUAL(&current, &cores))
        return true;
      if (::sched_setaffinity(thread, sizeof cores, &cores) < 0 && errno != ESRCH)
        throw os_error(errno, "limit the sandbox's cores");
      changed = true;
      return true;
    });
  }
}

void KernelFreezer::set(pid_t runsc, bool asleep) {
  if (std::exchange(asleep_, asleep) == asleep) return;
  if (!kernel_) kernel_ = ProcessHandle::open(kernel_below(runsc));
  kernel_.signal(asleep ? SIGSTOP : SIGCONT);
}

MemoryGauge::MemoryGauge(pid_t runsc) {
  const pid_t kernel = kernel_below(runsc);
  guest_memory_ = take_guest_memory(kernel);
  kernel_statm_ = open_if_exists(AT_FDCWD, fmt::format("/proc/{}/statm", kernel), O_RDONLY);
  if (!guest_memory_ || !kernel_statm_) {
    throw Error(
        "there is no memory cgroup, and the sandbox's memory cannot be watched from outside either. "
        "`ironctl doctor` says how to get cgroups");
  }
}

uint64_t MemoryGauge::bytes() const {
  std::array<char, 256> text{};
  const ssize_t size = ::pread(kernel_statm_.get(), text.data(), text.size(), 0);
  // Its second field is the resident pages, and its third those of them that belong to files.
  const std::vector<std::string> pages =
      split({text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}, ' ');
  const uint64_t heap =
      pages.size() < 3 ? 0 : to_integer(pages[1]).value_or(0) - to_integer(pages[2]).value_or(0);
  return static_cast<uint64_t>(status_of(guest_memory_).st_blocks) * 512 + heap * ::getpagesize();
}

}  // namespace ironctl
