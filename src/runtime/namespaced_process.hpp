#pragma once

#include <linux/filter.h>
#include <sched.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/process_handle.hpp"
#include "runtime/cgroup.hpp"
#include "runtime/id_map.hpp"

namespace ironctl {

// A program run as PID 1 of new user, PID and mount namespaces. The kernel then does what matters most:
// when it ends, all that it started ends, and no mount of its making is left on the host.
//
// It dies with the thread that created it, so that thread must outlive it.
class NamespacedProcess {
 public:
  struct Launch {
    std::vector<std::string> argv;  // empty to try the namespaces and run nothing
    std::string directory = "/";
    std::string search_path = "/usr/bin:/bin";
    std::array<int, 3> stdio{0, 1, 2};
    // Paths to bind, read-only, at other paths. By those others.
    std::map<std::string, std::string> read_only_views;
    // Paths to bind onto themselves, in order, and whether each is to be writable.
    std::map<std::string, bool> seals;
    IdMap ids;
    CgroupEntrance cgroup;
    cpu_set_t cores;
    // A file to show as /proc/meminfo, unless empty.
    std::string meminfo;
    // Directories to mount a tmpfs on, with its options.
    std::map<std::string, std::string> tmpfs;
    std::vector<sock_filter> filter;
  };

  explicit NamespacedProcess(const Launch& launch);
  NamespacedProcess(const NamespacedProcess&) = delete;
  NamespacedProcess& operator=(const NamespacedProcess&) = delete;
  ~NamespacedProcess() { end(); }

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool has_ended(int wait_ms = 0) const { return handle_.has_ended(wait_ms); }
  void kill() const;
  // Kills it and waits until nothing in its namespace is left. Returns its exit code.
  int end();

 private:
  ProcessHandle handle_;
  pid_t pid_ = 0;
  int exit_code_ = -1;
};

}  // namespace ironctl
