#include "sandbox/plan.hpp"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/error.hpp"

namespace ironctl {
namespace {

struct InitCapability {
  int number;
  std::string_view name;
  bool after_setup;
  enum { kAlways, kForCovers, kForNames, kForRoot } need = kAlways;
};

// The init holds a capability only for a job that is named here.
constexpr std::array kInitCapabilities{
    // To make the places that commands install to, once.
    InitCapability{CAP_CHOWN, "CAP_CHOWN", false, InitCapability::kForRoot},
    InitCapability{CAP_DAC_OVERRIDE, "CAP_DAC_OVERRIDE", false, InitCapability::kForRoot},
    InitCapability{CAP_FOWNER, "CAP_FOWNER", false, InitCapability::kForRoot},
    // To reach the paths that it covers, whatever their modes.
    InitCapability{CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH", true, InitCapability::kForCovers},
    // To signal and cancel commands, which have another uid.
    InitCapability{CAP_KILL, "CAP_KILL", true},
    // To redirect the addresses that stand for allowed names.
    InitCapability{CAP_NET_ADMIN, "CAP_NET_ADMIN", true, InitCapability::kForNames},
    // To open the socket through which that is done, once.
    InitCapability{CAP_NET_RAW, "CAP_NET_RAW", false, InitCapability::kForNames},
    // Newer gVisor asks for it of whoever maps uid 0 into a user namespace.
    InitCapability{CAP_SETFCAP, "CAP_SETFCAP", true, InitCapability::kForRoot},
    // To give each command its ids.
    InitCapability{CAP_SETGID, "CAP_SETGID", true},
    InitCapability{CAP_SETUID, "CAP_SETUID", true},
    // To empty the bounding set, once.
    InitCapability{CAP_SETPCAP, "CAP_SETPCAP", false},
    // To mount the covers.
    InitCapability{CAP_SYS_ADMIN, "CAP_SYS_ADMIN", true, InitCapability::kForCovers},
    // To read the resource limit that says which command a process descends from.
    InitCapability{CAP_SYS_RESOURCE, "CAP_SYS_RESOURCE", true},
};

// What package managers need. They count only within root's own user namespace.
constexpr std::array kRootCapabilities{CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID,
                                       CAP_KILL,  CAP_SETGID,       CAP_SETUID};

constexpr uint64_t bit_of(const InitCapability& capability) {
  return uint64_t{1} << capability.number;
}

bool lets_init_answer_names(const SeccompProfile& profile) {
  // Asking means parsing, which every boot would wait for.
  if (is_bundled_seccomp_profile(profile.name)) return profile.name == "default";
  const auto allows = [&](const char* call, const std::array<uint64_t, 6>& arguments = {}) {
    return seccomp_action(profile, call, arguments) == "SCMP_ACT_ALLOW";
  };
  return !profile.json.empty() && allows("socket", {AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK}) &&
         allows("socket", {AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW}) &&
         std::ranges::all_of(
             std::array{"bind", "listen", "accept4", "recvfrom", "sendto", "getsockopt", "setsockopt"},
             allows);
}

}  // namespace

SandboxPlan plan_sandbox(Policy policy, Lifetime lifetime, Image image, SandboxPlan::Host host) {
  SandboxPlan plan{
      .image = std::move(image),
      .host = std::move(host),
      .lifetime = lifetime,
      .boot = {.uid = 0},
      .init = {.uid = kInitUid},
      .command = {.uid = policy.user},
      .root_read_only = !policy.writable_root,
      .has_proxy = policy.network != Network::kDeny,
      .takes_grants =
          !policy.is_marketplace() && (lifetime == Lifetime::kLasting || !policy.workspace.empty()),
      .answers_names = lets_init_answer_names(policy.seccomp),
      .root_is_the_user = policy.writable_root && (!policy.workspace.empty() || !policy.mounts.empty())};
  plan.has_covers = plan.host.root.has_private_directory();
  for (const InitCapability& capability : kInitCapabilities) {
    if (capability.need == InitCapability::kForCovers && !plan.has_covers) continue;
    if (capability.need == InitCapability::kForNames && !plan.redirects()) continue;
    if (capability.need == InitCapability::kForRoot && plan.root_read_only) continue;
    plan.boot.capabilities |= bit_of(capability);
    if (capability.after_setup) plan.init.capabilities |= bit_of(capability);
  }
  plan.policy = std::move(policy);
  return plan;
}

std::vector<sock_filter> SandboxPlan::host_filter() const {
  if (!policy.writes_to_host()) return {};
  return filter_for_host_writes(root_read_only ? std::nullopt : std::optional(command.uid));
}

Runsc::Run SandboxPlan::runsc_run(const std::string& bundle, const std::string& name) const {
  return {.bundle = bundle,
          .name = name,
          .rootless = host.ids.rootless(),
          .mounts_immutable = !has_covers && std::ranges::all_of(host.root.mounts, &Mount::immutable),
          .open_files = host.open_files,
          .raw_sockets = redirects(),
          .writable_root = !root_read_only};
}

wire::Setup SandboxPlan::guest_setup() const {
  wire::Setup setup{.init_uid = init.uid,
                    .command_uid = command.uid,
                    .boot_capabilities = boot.capabilities,
                    .init_capabilities = init.capabilities,
                    .lasting = lifetime == Lifetime::kLasting,
                    .refuses_setid = policy.writes_to_host() && root_read_only,
                    .ptrace = policy.ptrace != Ptrace::kOff,
                    .traces_calls = policy.ptrace == Ptrace::kTrace,
                    .covers = has_covers,
                    .live_workspace = has_covers && policy.has_live_workspace(),
                    // An agent's commands would inherit its screen, and could ask for a password there.
                    .dev_tty = policy.home.empty() && policy.seccomp.name == "default",
                    .network = {.answers_names = answers_names, .redirects = redirects()}};
  setup.root = {
      .writable = !root_read_only, .is_the_user = root_is_the_user, .builds = lifetime == Lifetime::kBuild};
  for (const int capability : kRootCapabilities) setup.root.capabilities |= uint64_t{1} << capability;
  // Another profile may kill the init for that call.
  if (policy.seccomp.name == "default" && policy.cpus <= 1) setup.cores = 1;
  for (const auto& link : host.root.links) {
    if (link.first.starts_with("/tmp/")) setup.links.insert(link);
  }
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
