#include "sandbox/containment.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/settings.hpp"

namespace ironctl {

namespace {

bool has_only_id(const wire::Credentials& process, uint32_t id) {
  const std::array<uint32_t, 3> ids{id, id, id};
  return process.uids == ids && process.gids == ids;
}

// What the host grants beyond the sandbox's own files and loopback.
std::string describe_openings(const Policy& policy) {
  std::string text;
  if (!policy.workspace.empty()) text += fmt::format(", workspace={}", mode_name(policy.workspace_mode));
  const auto writable = std::count_if(policy.mounts.begin(), policy.mounts.end(),
                                      [](const Mount& mount) { return mount.writable; });
  if (!policy.mounts.empty())
    text += fmt::format(", mounts={} ({} writable)", policy.mounts.size(), writable);
  if (!policy.published.empty()) text += fmt::format(", published_ports={}", policy.published.size());
  if (!policy.forwarded.empty()) text += fmt::format(", forwarded_ports={}", policy.forwarded.size());
  if (!policy.secrets.empty()) text += fmt::format(", secrets={} (placeholders)", policy.secrets.size());
  if (policy.writable_root) text += ", sudo=guest root (own user namespace, no CAP_SYS_ADMIN)";
  if (policy.ssh_agent) text += ", ssh_agent=on";
  return text;
}

}  // namespace

std::string check_containment(const SandboxPlan& plan, const wire::Report& report, std::string_view limits) {
  const Policy& policy = plan.policy;
  const wire::Credentials& command = report.command;
  using enum ContainmentError::Check;
  ContainmentError::Failures failures;
  std::vector<std::string> complaints;
  const auto require = [&](ContainmentError::Check check, bool holds, std::string_view otherwise) {
    if (!holds) failures.emplace_back(check, complaints.emplace_back(otherwise));
  };
  const uint64_t extra = (command.capabilities | command.bounding_set) & ~plan.command.capabilities;
  require(kKernel, report.gvisor, "the kernel is not gVisor");
  require(kUser, has_only_id(command, plan.command.uid),
          fmt::format("the uid or gid is not {}", plan.command.uid));
  require(kCapabilities, extra == 0, fmt::format("it has capabilities ({:#x})", extra));
  require(kCapabilities, command.no_new_privileges, "no-new-privileges is off");
  require(kSeccomp, command.seccomp, "no seccomp filter is in force");
  require(kRoot, report.root_read_only || !plan.root_read_only, "the root is writable");
  require(kProcesses, command.process_limit <= policy.pids - wire::kUncountedProcesses,
          "the process limit is not in force");
  require(kInit, has_only_id(report.init, plan.init.uid), "the init does not have a uid of its own");
  require(
      kInit, report.init.capabilities == plan.init.capabilities,
      fmt::format("the init has other capabilities than its jobs need ({:#x})", report.init.capabilities));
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
      "rootfs={}, {}, pids={}{}",
      plan.has_proxy ? fmt::format("{} (proxy)", network_name(policy.network)) : "none", command.uids[0],
      policy.seccomp.name, report.root_read_only ? "read-only" : "writable", limits,
      command.process_limit + wire::kUncountedProcesses, describe_openings(policy));
}

std::string with_open_network(std::string containment) {
  constexpr std::string_view kClosed = "network=none";
  const size_t at = containment.find(kClosed);
  return at == std::string::npos ? containment
                                 : containment.replace(at, kClosed.size(), "network=restricted (proxy)");
}

}  // namespace ironctl
