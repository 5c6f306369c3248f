#include "guest/lineage.hpp"

#include <dirent.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

namespace ironctl::guest {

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
    // It may not have set its mark yet.
    if (pid == leader) return false;
    rlimit mark{};
    return ::prlimit(pid, RLIMIT_RSS, nullptr, &mark) < 0 ||
           (mark.rlim_max != lineage_mark(command) && ::getsid(pid) != leader);
  });
  return processes;
}

}  // namespace ironctl::guest
