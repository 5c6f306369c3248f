#include "sandbox/spec.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "runtime/cgroup.hpp"
#include "wire/files.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kOpenFiles = 16384;

Json mount_entry(std::string_view destination, std::string_view type, std::string_view source,
                 const std::vector<std::string>& options) {
  return {{"destination", destination}, {"type", type}, {"source", source}, {"options", options}};
}

Json mounts_of(const Policy& policy, const RootLayout& root) {
  const std::string size = fmt::format("size={}", policy.tmp_size);
  Json mounts = Json::array({
      mount_entry("/proc", "proc", "proc", {"nosuid", "nodev", "noexec"}),
      mount_entry("/dev/shm", "tmpfs", "tmpfs", {"nosuid", "nodev", "noexec", "mode=1777", size}),
      mount_entry("/tmp", "tmpfs", "tmpfs", {"nosuid", "nodev", "mode=1777", size}),
  });
  const auto bind = [&](const GuestPath& destination, const std::string& source, bool writable) {
    mounts.push_back(
        mount_entry(destination.str(), "bind", source, {"rbind", "nosuid", "nodev", writable ? "rw" : "ro"}));
  };
  if (root.has_private_directory()) {
    mounts.push_back(mount_entry(
        wire::kPrivateDirectory, "tmpfs", "tmpfs",
        {"nosuid", "nodev", "mode=0700", fmt::format("uid={}", kInitUid), fmt::format("gid={}", kInitUid)}));
  }
  for (const Mount& mount : root.mounts) {
    const auto staged = root.staged.find(mount.destination);
    const auto viewed = root.viewed.find(mount.destination);
    bind(staged == root.staged.end() ? mount.destination : staged->second,
         viewed == root.viewed.end() ? mount.source.str() : viewed->second, mount.writable);
  }
  for (const RootLayout::PrivateMount& mount : root.private_mounts)
    bind(mount.destination, mount.destination.name(), mount.view_of.empty());
  return mounts;
}

Json process_of(const SandboxPlan& plan) {
  const auto limit = [](std::string_view type, uint64_t value) {
    return Json{{"type", type}, {"soft", value}, {"hard", value}};
  };
  Json capabilities;
  for (const char* set : {"bounding", "effective", "permitted"})
    capabilities[set] = capability_names(plan.boot.capabilities);
  for (const char* set : {"inheritable", "ambient"}) capabilities[set] = Json::array();
  return {
      {"terminal", false},
      {"user", {{"uid", plan.boot.uid}, {"gid", plan.boot.uid}}},
      {"args", Json::array({kInitPath})},
      // With no HOME, runsc would search the image's passwd for one.
      {"env", Json::array({"HOME=/tmp"})},
      {"cwd", "/"},
      {"capabilities", capabilities},
      {"noNewPrivileges", true},
      // gVisor enforces RLIMIT_NPROC on guest processes. The pids cgroup counts its own host threads.
      {"rlimits", Json::array({limit("RLIMIT_NPROC", plan.policy.pids), limit("RLIMIT_NOFILE", kOpenFiles),
                               limit("RLIMIT_CORE", 0)})},
  };
}

Json linux_of(const SandboxPlan& plan) {
  const Policy& policy = plan.policy;
  Json seccomp = Json::parse(policy.seccomp.json);
  // For the init alone: each command stacks a filter that denies them.
  if (plan.has_covers)
    seccomp["syscalls"].insert(seccomp["syscalls"].begin(),
                               Json{{"names", {"mount", "umount2"}}, {"action", "SCMP_ACT_ALLOW"}});
  // Likewise, for the user namespace of the guest's root. The mask has the other CLONE_NEW flags.
  if (!plan.root_read_only) {
    const Json test{
        {"index", 0}, {"op", "SCMP_CMP_MASKED_EQ"}, {"value", 0x7e020000 & ~CLONE_NEWUSER}, {"valueTwo", 0}};
    seccomp["syscalls"].insert(
        seccomp["syscalls"].begin(),
        Json{{"names", {"clone"}}, {"action", "SCMP_ACT_ALLOW"}, {"args", Json::array({test})}});
  }
  Json namespaces = Json::array();
  for (const char* type : {"pid", "network", "ipc", "uts", "mount"}) namespaces.push_back({{"type", type}});
  return {
      {"namespaces", namespaces},
      {"resources",
       {{"memory", {{"limit", policy.memory}, {"swap", policy.memory}}},
        {"cpu", {{"quota", cpu_quota(policy.cpus)}, {"period", kCpuPeriod}}},
        {"pids", {{"limit", host_task_limit(policy.pids)}}}}},
      {"seccomp", seccomp},
  };
}

}  // namespace

std::string make_spec(const SandboxPlan& plan) {
  const Json spec{
      {"ociVersion", "1.0.2"},
      {"hostname", "sandbox"},
      {"root", {{"path", plan.host.root.path}, {"readonly", plan.root_read_only}}},
      {"process", process_of(plan)},
      {"mounts", mounts_of(plan.policy, plan.host.root)},
      {"linux", linux_of(plan)},
  };
  return dump_json(spec, 2) + "\n";
}

}  // namespace ironctl
