#include "guest/lineage.hpp"

#include <dirent.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "base/error.hpp"

namespace ironctl::guest {
namespace {

constexpr rlim_t mark_of(uint32_t command) {
  return (rlim_t{1} << 60) - command;
}

}  // namespace

void mark_lineage(uint32_t command) {
  const rlimit mark{mark_of(command), mark_of(command)};
  check(::setrlimit(RLIMIT_RSS, &mark), "mark the command's processes");
}

std::vector<pid_t> all_processes() {
  const std::unique_ptr<DIR, int (*)(DIR*)> proc(::opendir("/proc"), ::closedir);
  std::vector<pid_t> processes;
  while (const dirent* entry = proc ? ::readdir(proc.get()) : nullptr) {
    if (const pid_t pid = std::atoi(entry->d_name); pid > 1) processes.push_back(pid);
  }
  return processes;
}

std::vector<pid_t> processes_of(uint32_t command, pid_t leader) {
  std::vector<pid_t> processes = all_processes();
  std::erase_if(processes, [&](pid_t pid) {
    rlimit mark{};
    return ::prlimit(pid, RLIMIT_RSS, nullptr, &mark) < 0 ||
           (mark.rlim_max != mark_of(command) && ::getsid(pid) != leader);
  });
  return processes;
}

}  // namespace ironctl::guest
