#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/locations.hpp"
#include "runtime/cgroup_parent.hpp"
#include "runtime/runsc.hpp"

// What can be wrong with a host. `doctor` shows every finding, and a failed launch those that failed.
namespace ironctl {

struct Finding {
  enum class Status { kOk, kWarning, kFailure };

  std::string name;
  Status status = Status::kOk;
  std::string detail;
  std::string cure;
};

// A warning unless the binary is known to be as new as the oldest well-tested release. `version` is its own.
Finding check_runsc_age(const Runsc& runsc, const std::string& version);
// These two give a warning at worst, as only a boot shows whether runsc copes. See mark_causes.
Finding check_sidecars(const Runsc& runsc);
Finding check_memory_rlimits();
Finding check_user_namespaces();
Finding check_cgroups(const CgroupParent& parent);
Finding check_disk(const std::string& name, const std::string& directory);
Finding check_guest_program();
Finding check_open_files();

// The settings that are known to block user namespaces.
struct NamespaceRules {
  bool apparmor_restricts = false;
  bool limit_is_zero = false;
  bool unprivileged_clone_off = false;
  bool in_container = false;
  bool in_pod = false;
  bool has_seccomp_filter = false;
};
Finding explain_blocked_namespaces(const NamespaceRules& rules, const std::string& failure);

// The message for a boot that failed: the cause, and then its cure. `symptom` is what the launch itself
// showed. One that starts with "runsc ended" and has nothing in parentheses means that runsc gave no reason.
std::string explain_launch_failure(const Runsc& runsc, const Locations& locations,
                                   const std::string& symptom);

// Makes a failure of each warning that `failure` names as its cause. That is the message of a failed launch.
void mark_causes(std::vector<Finding>& findings, std::string_view failure);

}  // namespace ironctl
