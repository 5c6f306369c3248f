#include "policy/policy.hpp"

#include "base/error.hpp"
#include "policy/settings.hpp"

namespace ironctl {

Policy make_policy(const std::vector<Assignment>& assignments) {
  Policy policy;
  for (const Assignment& assignment : assignments) {
    try {
      find_setting(assignment.key).apply(policy, assignment.value);
    } catch (const Error& error) {
      throw error.within(assignment.origin);
    }
  }
  if (policy.seccomp.name.empty()) policy.seccomp = load_seccomp_profile("default");
  return policy;
}

}  // namespace ironctl
