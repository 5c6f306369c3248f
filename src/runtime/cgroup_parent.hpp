#pragma once

#include <string>
#include <string_view>

namespace ironctl {

// The directories under which sandboxes get their cgroups, one for each controller that can be used. They are
// the caller's own cgroups, so limits from outside still hold.
struct CgroupParent {
  int version = 0;
  std::string memory;
  std::string cpu;
  std::string pids;
};

// From the text of /proc/self/mountinfo and /proc/self/cgroup, whether usable or not.
CgroupParent locate_own_cgroups(std::string_view mountinfo, std::string_view membership);

// Keeps the controllers under which this process can make a child with limits right now.
CgroupParent keep_usable(CgroupParent parent);

// Whether a v2 cgroup, or one above it that a systemd scope would not share, limits memory or CPU.
bool has_outer_limits(std::string cgroup);

// This process's claim on a place for sandboxes' cgroups. Under v2 only a cgroup with no processes can
// give its children limits, so the process may move: into a scope that it asks systemd for, and then into
// a leaf. Create it before any child process.
class CgroupClaim {
 public:
  CgroupClaim();
  CgroupClaim(const CgroupClaim&) = delete;
  CgroupClaim& operator=(const CgroupClaim&) = delete;
  ~CgroupClaim();

  [[nodiscard]] const CgroupParent& parent() const { return parent_; }

 private:
  bool vacate(const std::string& cgroup);
  void move_back();

  CgroupParent parent_;
  std::string vacated_;
};

}  // namespace ironctl
