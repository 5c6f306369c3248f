#pragma once

#include <map>

#include "base/path.hpp"

namespace ironctl {

struct HostLock {
  int pid = 0;
  uint64_t inode = 0;

  auto operator<=>(const HostLock&) const = default;
};

// From the text of /proc/locks, without leases and waiters. The pid is -1 where the kernel does not say.
std::vector<HostLock> parse_lock_table(std::string_view table);

// Finds the files that the host's processes guard with locks. gVisor keeps its locks to itself, so a command
// that wrote such a file would damage it.
class HostLocks {
 public:
  explicit HostLocks(std::vector<HostPath> directories) : directories_(std::move(directories)) {}

  // Each with the process that has it, as in "node (pid 41)". SQLite locks a database only while it uses it,
  // so one that is merely open for writing counts too, if the process has had a lock or works in the
  // directories.
  std::map<HostPath, std::string> find();

 private:
  std::vector<HostPath> directories_;
  // Locks that turned out to be on other files.
  std::vector<HostLock> elsewhere_;
  std::vector<int> holders_;
};

}  // namespace ironctl
