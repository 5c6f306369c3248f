#include "policy/saved_hosts.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "policy/policy_file.hpp"

namespace ironctl {

std::vector<HostRule> read_saved_hosts(const std::string& file, const HostPath& workspace) {
  std::vector<HostRule> hosts;
  if (file.empty() || workspace.empty() || !exists(file)) return hosts;
  try {
    // As written: a command could have made a symlink that leads from one project to another.
    for (const auto& [directory, saved] : PolicyFile::read(file).saved_hosts) {
      if (workspace.is_within(directory)) hosts.insert(hosts.end(), saved.begin(), saved.end());
    }
  } catch (const Error& error) {
    log(LogLevel::kWarning, "no saved host is allowed", error);
  }
  return hosts;
}

Policy with_saved_hosts(Policy policy) {
  for (const HostRule& host : read_saved_hosts(policy.saved_hosts_file, policy.workspace)) {
    const std::string origin = policy.saved_hosts_file + ", workspaces";
    policy.allow_hosts.push_back(host);
    policy.origins["allow_hosts"].push_back(origin);
    if (policy.network != Network::kDeny) continue;
    policy.network = Network::kRestricted;
    policy.origins["network"] = {origin};
  }
  return policy;
}

}  // namespace ironctl
