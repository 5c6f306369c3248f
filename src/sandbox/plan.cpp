#include "sandbox/plan.hpp"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/error.hpp"

namespace ironctl {
namespace {

struct InitCapability {
  int number;
  std::string_view name;
  bool after_setup;
  bool only_for_covers = false;
};

// The init holds a capability only for a job that is named here.
constexpr std::array kInitCapabilities{
    // To reach the paths that it covers, whatever their modes.
    InitCapability{CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH", true, true},
    // To signal and cancel commands, which have another uid.
    InitCapability{CAP_KILL, "CAP_KILL", true},
    // To give each command its ids.
    InitCapability{CAP_SETGID, "CAP_SETGID", true},
    InitCapability{CAP_SETUID, "CAP_SETUID", true},
    // To empty the bounding set, once.
    InitCapability{CAP_SETPCAP, "CAP_SETPCAP", false},
    // To mount the covers.
    InitCapability{CAP_SYS_ADMIN, "CAP_SYS_ADMIN", true, true},
    // To read the resource limit that says which command a process descends from.
    InitCapability{CAP_SYS_RESOURCE, "CAP_SYS_RESOURCE", true},
};

constexpr uint64_t bit_of(const InitCapability& capability) {
  return uint64_t{1} << capability.number;
}

}  // namespace

SandboxPlan plan_sandbox(Policy policy, Lifetime lifetime, Image image, SandboxPlan::Host host) {
  SandboxPlan plan{.image = std::move(image),
                   .host = std::move(host),
                   .lifetime = lifetime,
                   .boot = {.uid = 0},
                   .init = {.uid = kInitUid},
                   .command = {.uid = policy.user},
                   .has_proxy = policy.network != Network::kDeny,
                   .forbids_setid = policy.writes_to_host()};
  plan.has_covers = plan.host.root.has_private_directory();
  for (const InitCapability& capability : kInitCapabilities) {
    if (capability.only_for_covers && !plan.has_covers) continue;
    plan.boot.capabilities |= bit_of(capability);
    if (capability.after_setup) plan.init.capabilities |= bit_of(capability);
  }
  plan.policy = std::move(policy);
  return plan;
}

Runsc::Run SandboxPlan::runsc_run(const std::string& bundle, const std::string& name) const {
  return {.bundle = bundle,
          .name = name,
          .rootless = host.ids.rootless(),
          .mounts_immutable = !has_covers && std::ranges::all_of(host.root.mounts, &Mount::immutable),
          .mount_count = host.root.mounts.size() + host.root.private_mounts.size(),
          .open_files = host.open_files};
}

wire::Setup SandboxPlan::guest_setup() const {
  wire::Setup setup{.init_uid = init.uid,
                    .command_uid = command.uid,
                    .boot_capabilities = boot.capabilities,
                    .init_capabilities = init.capabilities,
                    .lasting = is_lasting(),
                    .proxy = has_proxy,
                    .forbid_setid = forbids_setid,
                    .covers = has_covers,
                    .live_workspace = has_covers && policy.has_live_workspace()};
  for (const auto& [call, action] : policy.seccomp.init_only)
    setup.denied_to_commands.push_back({call, action});
  for (const uint32_t call : {SYS_mount, SYS_umount2}) {
    if (has_covers) setup.denied_to_commands.push_back({call, SECCOMP_RET_ERRNO | EPERM});
  }
  return setup;
}

std::vector<std::string> capability_names(uint64_t mask) {
  std::vector<std::string> names;
  for (const InitCapability& capability : kInitCapabilities) {
    if ((mask & bit_of(capability)) != 0) names.emplace_back(capability.name);
    mask &= ~bit_of(capability);
  }
  if (mask != 0) throw Error("the plan has a capability with no name");
  return names;
}

}  // namespace ironctl
