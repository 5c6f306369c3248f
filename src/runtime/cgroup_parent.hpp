#pragma once

#include <functional>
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

// Whether the output of `systemctl show` is that of a delegated unit with this cgroup directory.
bool shows_delegation(std::string_view properties, std::string_view cgroup);

// What a claim asks of the host, besides the files of the cgroup tree. Each function may throw Error.
struct CgroupHost {
  // This process's cgroups at the moment, whether usable or not.
  std::function<CgroupParent()> own_cgroups;
  // Whether the systemd service or scope with this cgroup directory has Delegate=yes.
  std::function<bool(const std::string&)> is_delegated;
  // Moves this process into a new delegated scope. False if systemd gives none.
  std::function<bool()> enter_scope;

  static CgroupHost real();
};

// This process's claim on a place for sandboxes' cgroups. Create it before any child process.
//
// Under v2 only a cgroup with no processes can give its children limits, so the process moves into a leaf,
// `ironctl-owner`. It takes its own cgroup only if it is alone there, and systemd either has delegated that
// cgroup or does not manage the tree. Otherwise it first asks systemd for a scope, unless that would escape a
// limit. A process that starts in such a leaf shares that claim: it neither moves nor calls systemd.
//
// Where nothing can be claimed, parent() has no directories and the log has the reason. The destructor undoes
// the move into the leaf, unless another process or a sandbox's cgroup still depends on it.
class CgroupClaim {
 public:
  explicit CgroupClaim(const CgroupHost& host = CgroupHost::real());
  CgroupClaim(const CgroupClaim&) = delete;
  CgroupClaim& operator=(const CgroupClaim&) = delete;
  ~CgroupClaim();

  [[nodiscard]] const CgroupParent& parent() const { return parent_; }

 private:
  void claim_v2(const CgroupHost& host, const std::string& own);
  void take_over(const std::string& cgroup);
  void move_back();

  CgroupParent parent_;
  std::string vacated_;
};

}  // namespace ironctl
