#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

// Which command a process descends from, however it has detached itself. Each command is marked by its own
// value of a hard limit that gVisor does not enforce, and that its descendants inherit and cannot raise.
namespace ironctl::guest {

// For the processes that are started from now on. Ids must rise.
void mark_lineage(uint32_t command);

// All but the init.
std::vector<pid_t> all_processes();
// Also those in the leader's session, which may have changed their mark with `ulimit -m`.
std::vector<pid_t> processes_of(uint32_t command, pid_t leader);

}  // namespace ironctl::guest
