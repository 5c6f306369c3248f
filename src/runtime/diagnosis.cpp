#include "runtime/diagnosis.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/limits.hpp"
#include "runtime/namespaced_process.hpp"

namespace ironctl {
namespace {

using Status = Finding::Status;

constexpr const char* kNamespaces = "user namespaces";

bool sysctl_is(const std::string& name, std::string_view value) {
  return trim(try_read_file("/proc/sys/" + name).value_or("")) == value;
}

// It must start with a slash.
std::string as_apparmor_pattern(std::vector<std::string> paths) {
  for (std::string& path : paths) path.erase(0, 1);
  return "/{" + join(paths, ",") + "}";
}

NamespaceRules read_namespace_rules() {
  const bool ordinary = ::geteuid() != 0;
  return {
      .apparmor_restricts = ordinary && sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1"),
      .limit_is_zero = sysctl_is("user/max_user_namespaces", "0"),
      .unprivileged_clone_off = ordinary && sysctl_is("kernel/unprivileged_userns_clone", "0"),
      .in_container =
          exists("/.dockerenv") || exists("/run/.containerenv") || environment_variable("container"),
      .in_pod = environment_variable("KUBERNETES_SERVICE_HOST").has_value(),
      .has_seccomp_filter = ::prctl(PR_GET_SECCOMP) > 0,
  };
}

// The cause and the cure, by the step that has failed.
std::pair<const char*, const char*> missing_right_of_pod(const NamespaceRules& rules,
                                                         const std::string& failure) {
  if (contains(failure, "mount /proc")) {
    return {" by the masks over the pod's /proc",
            "Set procMount: Unmasked for the container, and hostUsers: false for the pod. On a cluster "
            "without user namespaces, set privileged: true"};
  }
  if (contains(failure, "create a user namespace") && rules.has_seccomp_filter)
    return {" by the pod's seccomp profile", "Set seccompProfile: {type: Unconfined} for the container"};
  return {" by the pod's AppArmor or SELinux profile",
          "Set appArmorProfile: {type: Unconfined} for the container, or seLinuxOptions: {type: "
          "container_engine_t}"};
}

bool points_to_memory(const std::string& symptom) {
  // Go's words, the kernel's, and systrap's when it cannot map a stub.
  return contains(symptom, "out of memory") || contains(symptom, "failed to reserve") ||
         contains(symptom, "cannot allocate memory") ||
         contains(symptom, "failed to create a syscall thread");
}

// A runsc that can do without its sidecars may still warn of them, so the word alone proves nothing.
bool points_to_sidecars(const std::string& symptom) {
  const bool unexplained = symptom.starts_with("runsc ended") && !contains(symptom, "(");
  return unexplained || (contains(symptom, "sidecar") && contains(symptom, "not usable"));
}

// The warning that explains a failed boot, if one does.
std::optional<Finding> likely_cause(const Runsc& runsc, const std::string& symptom) {
  if (const auto limit = tightest_memory_rlimit();
      limit && (limit->too_low_to_boot || points_to_memory(symptom)))
    return check_memory_rlimits();
  if (Finding sidecars = check_sidecars(runsc); sidecars.status != Status::kOk && points_to_sidecars(symptom))
    return sidecars;
  return std::nullopt;
}

}  // namespace

Finding check_runsc_age(const Runsc& runsc, const std::string& version) {
  constexpr uint64_t kOldestTested = 20240729;
  const std::string found =
      fmt::format("{}, version {}", runsc.path(), version.empty() ? "unknown" : version);
  const auto warning = [&](std::string_view fault) {
    return Finding{
        "runsc", Status::kWarning, fmt::format("{}, {}", found, fault),
        fmt::format(
            "Install {} or later. On Debian 12: apt install -t bookworm-backports runsc. On Ubuntu 24.04 "
            "and elsewhere: https://gvisor.dev/docs/user_guide/install/",
            kOldestTested)};
  };
  if (runsc.is_old()) {
    return warning(
        "is old and largely untested: it runs the built-in image, but slowly, and `ls -l` and `stat` of "
        "newer images fail");
  }
  if (const auto date = release_date(version)) {
    if (*date < kOldestTested)
      return warning(fmt::format("is older than {}, and untested with ironctl", kOldestTested));
  } else if (!runsc.accepts("host-settings") && !runsc.accepts("gofer-network-namespace")) {
    // Both flags came after that release, so either dates an unstamped build.
    return warning(fmt::format("has no release date: it may be older than {}, and so untested with ironctl",
                               kOldestTested));
  }
  return {"runsc", Status::kOk, found};
}

Finding check_sidecars(const Runsc& runsc) {
  if (!runsc.accepts("sidecar-usage-policy") && !runsc.accepts("sidecar-release-enforcement-policy")) {
    return {"sidecars", Status::kOk, "this runsc needs none"};
  }
  const std::string directory = sidecar_directory(runsc.path());
  if (exists(directory)) return {"sidecars", Status::kOk, directory};
  return {"sidecars", Status::kWarning,
          fmt::format("{} is missing, and only some releases of runsc boot without its sidecar programs",
                      directory),
          "Unpack the whole gVisor release, with gvisor-bin beside runsc. Never copy or move runsc alone"};
}

Finding check_memory_rlimits() {
  constexpr const char* kName = "address space";
  const auto limit = tightest_memory_rlimit();
  if (!limit) return {kName, Status::kOk, "unlimited"};
  return {kName, Status::kWarning, limit->detail, limit->cure};
}

Finding explain_blocked_namespaces(const NamespaceRules& rules, const std::string& failure) {
  const auto blocked = [&](std::string_view cause, std::string cure) {
    return Finding{kNamespaces, Status::kFailure,
                   fmt::format("user namespaces are blocked{} ({})", cause, failure), std::move(cure)};
  };
  if (rules.limit_is_zero) {
    return blocked(" by the sysctl user.max_user_namespaces=0",
                   "As root: sysctl -w user.max_user_namespaces=15000");
  }
  if (rules.unprivileged_clone_off) {
    return blocked(" by the sysctl kernel.unprivileged_userns_clone=0",
                   "As root: sysctl -w kernel.unprivileged_userns_clone=1");
  }
  if (rules.in_pod) {
    const auto [cause, cure] = missing_right_of_pod(rules, failure);
    return blocked(cause, cure);
  }
  constexpr const char* kPackagedProfile = "/etc/apparmor.d/usr.bin.ironctl";
  if (rules.apparmor_restricts && own_files()[0] == "/usr/bin/ironctl" && exists(kPackagedProfile))
    return blocked(" by AppArmor",
                   fmt::format("As root, load ironctl's profile: apparmor_parser -r {}", kPackagedProfile));
  if (rules.apparmor_restricts) {
    return blocked(
        " by AppArmor, as on Ubuntu 24.04",
        fmt::format(
            "As root, write `abi <abi/4.0>, profile ironctl \"{}\" flags=(unconfined) {{ userns, }}` to "
            "/etc/apparmor.d/ironctl and run `apparmor_parser -r /etc/apparmor.d/ironctl`; or, for all "
            "programs: sysctl -w kernel.apparmor_restrict_unprivileged_userns=0",
            as_apparmor_pattern(own_files())));
  }
  if (rules.in_container) {
    return blocked(" by the container that ironctl runs in",
                   "Run ironctl on the host, or start the container with --security-opt seccomp=unconfined "
                   "--security-opt apparmor=unconfined --security-opt systempaths=unconfined");
  }
  return blocked(
      "",
      "Look for a container, a chroot, a seccomp filter or a systemd unit with RestrictNamespaces around "
      "ironctl, and check the sysctl user.max_user_namespaces");
}

Finding check_user_namespaces() {
  try {
    const NamespacedProcess probe({.ids = IdMap::for_caller()});
    return {kNamespaces, Status::kOk, "available"};
  } catch (const Error& error) {
    return explain_blocked_namespaces(read_namespace_rules(), error.what());
  }
}

Finding check_cgroups(const CgroupParent& parent) {
  if (!parent.memory.empty() && !parent.cpu.empty()) {
    return {"cgroups", Status::kOk, fmt::format("v{}, beneath {}", parent.version, parent.memory)};
  }
  std::vector<std::string> gaps;
  if (parent.memory.empty())
    gaps.emplace_back("no memory cgroup, so a watchdog bounds memory and a burst can overshoot");
  if (parent.cpu.empty()) gaps.emplace_back("no cpu cgroup, so CPU affinity bounds the cores, in whole ones");
  return {"cgroups", Status::kWarning, join(gaps, "; "), std::string(kHowToGetCgroups)};
}

Finding check_disk(const std::string& name, const std::string& directory) {
  constexpr uint64_t kLeastFree = 4 * kMiB;
  std::string existing = directory;
  while (!exists(existing)) existing = absolute_path("..", existing);
  struct statvfs disk {};
  check(::statvfs(existing.c_str(), &disk), "examine", existing);
  const uint64_t free = (::geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
  const auto failure = [&](std::string_view fault, std::string_view cure) {
    return Finding{name, Status::kFailure, fmt::format("{} {}", directory, fault),
                   fmt::format("{}, or set IRONCTL_HOME to a directory on another disk", cure)};
  };
  if ((disk.f_flag & ST_NOEXEC) != 0)
    return failure("is on a disk mounted noexec, so no image can run from it", "Remount it with exec");
  if (::access(existing.c_str(), W_OK) != 0)
    return failure("cannot be written by this user", "Make it writable");
  if (free < kLeastFree || (disk.f_files > 0 && disk.f_favail < 16))
    return failure("is on a full disk", "Free some space");
  return {name, Status::kOk, fmt::format("{}, {} free", directory, describe_size(free))};
}

Finding check_guest_program() {
  const std::string path = bundled_file("ironctl-guest");
  if ((status_of(open_at(AT_FDCWD, path, O_PATH)).st_mode & 0005) == 0005)
    return {"guest init", Status::kOk, path};
  return {"guest init", Status::kFailure,
          path + " cannot be run by other users, and the sandbox's user is one", "Run: chmod a+rx " + path};
}

Finding check_open_files() {
  // runsc moves descriptors to 256 and up.
  constexpr uint64_t kLeast = 300;
  constexpr uint64_t kForEveryPolicy = 4096;
  const std::string detail = fmt::format("the limit on open files is {}", most_open_files());
  if (most_open_files() >= kForEveryPolicy) return {"open files", Status::kOk, detail};
  const std::string cure =
      fmt::format("Raise it to {} or more, with ulimit -n or LimitNOFILE", kForEveryPolicy);
  if (most_open_files() < kLeast)
    return {"open files", Status::kFailure, detail + ", too low for runsc", cure};
  return {"open files", Status::kWarning, detail + ", too low for a sandbox with many mounts", cure};
}

std::string explain_launch_failure(const Runsc& runsc, const Locations& locations,
                                   const std::string& symptom) {
  for (const Finding& finding :
       {check_user_namespaces(), check_disk("store", locations.store), check_disk("state", locations.state),
        check_guest_program(), check_open_files()}) {
    if (finding.status == Status::kFailure)
      return fmt::format("the sandbox did not start: {}. {}", finding.detail, finding.cure);
  }
  // With the symptom, as this is an inference.
  if (const auto cause = likely_cause(runsc, symptom))
    return fmt::format("the sandbox did not start: {}; {}. {}", cause->detail, symptom, cause->cure);
  return fmt::format(
      "the sandbox did not start: {}. Nothing that `ironctl doctor` checks explains that; try "
      "the default policy, and `{} --rootless --network=none do true`, to tell which is at fault",
      symptom, runsc.path());
}

void mark_causes(std::vector<Finding>& findings, std::string_view failure) {
  for (Finding& finding : findings) {
    if (finding.status == Status::kWarning && contains(failure, finding.detail))
      finding.status = Status::kFailure;
  }
}

}  // namespace ironctl
