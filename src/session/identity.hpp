#pragma once

#include "base/locations.hpp"
#include "policy/policy.hpp"

namespace ironctl {

// Which callers may use one supervisor: those whose fingerprints are equal.
struct SupervisorKey {
  // Where to look for it. No variable's value has a part in this, so it can name a directory.
  std::string label;
  // A digest of everything, values too. Whoever read it could test guesses of a weak secret, so it stays in
  // memory and crosses only the supervisor's socket.
  std::string fingerprint;

  // A salted digest of the fingerprint, for a record that only this user can read. By it, a caller knows the
  // stopped sandbox that was its own.
  [[nodiscard]] std::string make_verifier() const;
  [[nodiscard]] bool matches(const std::string& verifier) const;

  // All of the policy that shapes a sandbox, however it was given. What applies to a single call, such as the
  // timeout, is left out, and so is the caller's environment: an editor and a terminal must find one sandbox.
  static SupervisorKey for_shared_sandbox(const Policy& policy, const Locations& locations);
  // A standby's sandboxes stand in for those that the caller would boot. So this covers the whole policy, and
  // what a boot inherits from its process: cgroup, resource limits, namespaces, mounts and some variables.
  static SupervisorKey for_standby(const Policy& policy);
};

}  // namespace ironctl
