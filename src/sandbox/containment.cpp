#include "sandbox/containment.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/settings.hpp"

namespace ironctl {

namespace {

// What the host grants beyond the sandbox's own files and loopback.
std::string describe_openings(const Policy& policy) {
  std::string text;
  if (!policy.workspace.empty()) text += fmt::format(", workspace={}", mode_name(policy.workspace_mode));
  const auto writable = std::count_if(policy.mounts.begin(), policy.mounts.end(),
                                      [](const Mount& mount) { return mount.writable; });
  if (!policy.mounts.empty())
    text += fmt::format(", mounts={} ({} writable)", policy.mounts.size(), writable);
  if (!policy.published.empty()) text += fmt::format(", published_ports={}", policy.published.size());
  return text;
}

}  // namespace

std::string check_containment(const Policy& policy, const wire::Report& report, std::string_view limits) {
  if (report.protocol != wire::kProtocol)
    throw Error("ironctl-guest is from another build. Build or install ironctl again");
  using enum ContainmentError::Check;
  ContainmentError::Failures failures;
  std::vector<std::string> complaints;
  const auto require = [&](ContainmentError::Check check, bool holds, std::string_view otherwise) {
    if (!holds) failures.emplace_back(check, complaints.emplace_back(otherwise));
  };
  const std::vector<uint64_t> ids(3, policy.user);
  require(kKernel, report.gvisor, "the kernel is not gVisor");
  require(kUser, report.uids == ids && report.gids == ids,
          fmt::format("the uid or gid is not {}", policy.user));
  require(kCapabilities, report.capabilities == 0,
          fmt::format("it has capabilities ({:#x})", report.capabilities));
  require(kCapabilities, report.no_new_privileges, "no-new-privileges is off");
  require(kSeccomp, report.seccomp, "no seccomp filter is in force");
  require(kRoot, report.root_read_only, "the root is writable");
  require(kProcesses, report.process_limit <= policy.pids, "the process limit is not in force");
  for (const std::string& name : report.interfaces)
    require(kNetwork, name == "lo", "it has the network interface " + quote(name));
  if (!failures.empty()) {
    throw ContainmentError(
        fmt::format("the sandbox failed its containment check, so the command did not run: {}. Check that "
                    "--runsc or IRONCTL_RUNSC names gVisor itself, and no wrapper that changes its flags",
                    join(complaints, "; ")),
        failures);
  }
  return fmt::format(
      "runtime=runsc (gVisor), network={}, uid={}, caps=none, no_new_privs=on, seccomp={}, "
      "rootfs=read-only, {}, pids={}{}",
      policy.network == Network::kDeny ? "none" : fmt::format("{} (proxy)", network_name(policy.network)),
      report.uids[0], policy.seccomp.name, limits, report.process_limit, describe_openings(policy));
}

}  // namespace ironctl
