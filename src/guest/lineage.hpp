#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

// Which command a process descends from, however it has detached itself. Each command is marked by its own
// value of a hard limit that gVisor does not enforce, and that its descendants inherit and cannot raise.
namespace ironctl::guest {

// The value of RLIMIT_RSS that a command's first process sets.
constexpr uint64_t lineage_mark(uint32_t command) {
  return (uint64_t{1} << 60) - command;
}

// All but the init.
std::vector<pid_t> all_processes();
// Also the leader, and those in its session, which may have changed their mark with `ulimit -m`.
std::vector<pid_t> processes_of(uint32_t command, pid_t leader);

}  // namespace ironctl::guest
