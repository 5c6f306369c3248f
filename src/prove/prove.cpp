#include "prove/prove.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"
#include "policy/saved_hosts.hpp"
#include "policy/settings.hpp"
#include "prove/guest_root.hpp"
#include "prove/loads.hpp"
#include "prove/secret_hunt.hpp"
#include "prove/survey.hpp"
#include "sandbox/containment.hpp"

namespace ironctl::prove {
namespace {

using Status = Proof::Status;

constexpr std::array kConfinement{"kernel", "user", "capabilities", "system calls", "read-only root"};
constexpr std::array kCanaries{"host file", "own folders",   "denied path",  "read-only mount", "unix socket",
                               "fifo",      "host variable", "host process", "host network",    "proxy"};
constexpr std::array kProtection{"protected path"};
constexpr std::array kToolchainRow{"toolchains"};
constexpr std::array kGuestRootRow{"guest root"};
constexpr std::array kSecretRow{"secret"};
constexpr std::array kInitRow{"init"};
constexpr std::array kNeighbour{"other sandbox"};
constexpr std::array kSizes{"processes", "disk"};
constexpr std::array kMemory{"memory"};
constexpr std::array kTime{"time"};

using Names = std::span<const char* const>;

const char* promise_of(ContainmentError::Check check) {
  using enum ContainmentError::Check;
  switch (check) {
    case kKernel:
      return "kernel";
    case kUser:
      return "user";
    case kCapabilities:
      return "capabilities";
    case kSeccomp:
      return "system calls";
    case kRoot:
      return "read-only root";
    case kProcesses:
      return "processes";
    case kInit:
      return "init";
    case kNetwork:
      break;
  }
  return "host network";
}

bool shows_toolchains(const Policy& policy) {
  return policy.toolchains && policy.image == kHostImage;
}

void add_openings(const Policy& policy, Report& report) {
  const auto add = [&](const char* name, std::string what) {
    report.push_back({name, {Status::kOpen, "", std::move(what)}});
  };
  const auto shown = [&](std::string_view key) { return join(find_setting(key)->show(policy), ", "); };
  if (!policy.workspace.empty()) {
    constexpr std::array kRights{"read", "read and write, with no quota,", "read, and change a copy of,"};
    add("--workspace", fmt::format("commands can {} {}",
                                   kRights.at(static_cast<size_t>(policy.workspace_mode)), policy.workspace));
  }
  if (!policy.mounts.empty()) add("--mount", "commands have " + shown("mounts"));
  if (policy.package_cache)
    add("--package-cache", "this workspace's sandboxes take turns with a writable cache");
  if (policy.shared)
    add("--shared",
        "calls with this policy run in one sandbox, and can reach each other's files and processes");
  if (policy.image == kHostImage) add("--image", "commands can read the host's /usr and parts of its /etc");
  if (shows_toolchains(policy))
    add("--toolchains", "commands can read the toolchains that `policy show` lists");
  if (policy.ptrace != Ptrace::kOff) add("--ptrace", "commands can trace each other, but not the init");
  std::vector<std::string> variables;
  variables.reserve(policy.env.size());
  for (const auto& variable : policy.env) variables.push_back(variable.first);
  if (!variables.empty()) add("--env", "commands are given " + join(variables, ", "));
  if (policy.network == Network::kAllow) add("--network", "commands can reach any public address");
  if (!policy.allow_hosts.empty()) add("--allow-host", "commands can reach " + shown("allow_hosts"));
  if (!policy.allow_presets.empty())
    add("--allow-preset", "commands can reach the hosts of " + shown("allow_presets"));
  if (!policy.allow_urls.empty()) add("--allow-url", "commands can ask for " + shown("allow_urls"));
  if (!policy.secrets.empty()) add("--secret", "commands can use, but not read, " + shown("secrets"));
  if (!policy.forwarded.empty())
    add("--forward", "commands can reach the host's loopback at " + shown("forward"));
  if (policy.ssh_agent) add("--ssh-agent", "commands can sign with every key of your SSH agent");
  if (!policy.published.empty()) add("--publish", "every user of this machine can reach " + shown("publish"));
  if (policy.user == 0) add("--user", "commands are uid 0, and can fill /dev up to the memory limit");
  if (!policy.timeout) add("--timeout", "none is set, so only MCP calls have a time limit");
}

// A promise that has no proof is untested, for this reason.
Report report_of(const Policy& policy, const Proofs& proofs, const std::string& reason) {
  Report report;
  for (const Names names :
       std::initializer_list<Names>{kConfinement, kInitRow, kCanaries, kSecretRow, kProtection, kToolchainRow,
                                    kGuestRootRow, kNeighbour, kSizes, kMemory, kTime}) {
    for (const std::string name : names) {
      if (name == "proxy" && policy.network == Network::kDeny) continue;
      if (name == kSecretRow[0] && !has_tcp(policy)) continue;
      if (name == kProtection[0] && !policy.has_live_workspace()) continue;
      if (name == kToolchainRow[0] && !shows_toolchains(policy)) continue;
      if (name == kGuestRootRow[0] && !policy.writable_root) continue;
      report.emplace_back(name,
                          proofs.contains(name) ? proofs.at(name) : Proof{Status::kUntested, "", reason});
    }
  }
  add_openings(with_saved_hosts(policy), report);
  return report;
}

Stage set_stage(SandboxFactory& factory, Image image, const Canaries& canaries, const std::string& secret,
                const Watcher& watcher) {
  Policy policy = factory.policy();
  policy.deny_paths.push_back(as_pattern(canaries.denied_file));
  // These would leave a directory behind, and take ports that a running sandbox may have.
  policy.package_cache = false;
  policy.published.clear();
  // No row needs the user's own, whose commands may ask for a password.
  policy.secrets.clear();
  // No row is about the share of CPU, and a small one would only make the loads slow.
  policy.cpus = std::max(policy.cpus, 1.0);
  // As the image's, because the policy's mounts decide who the sandbox's user is on the host.
  image.mounts.push_back({.source = HostPath(real_path(bundled_file("ironctl-probe"))),
                          .destination = GuestPath(kProbePath),
                          .immutable = true});
  image.mounts.push_back({.source = HostPath(canaries.shown), .destination = GuestPath(kShownPath)});
  const bool copied = policy.is_copy_mode();
  return {factory, std::move(policy), std::move(image), HostPath(copied ? canaries.blank : ""), secret,
          watcher};
}

void run_trials(const Stage& stage, const Canaries& canaries, Proofs& proofs) {
  // One that cannot be made does not keep the others from being tried.
  const auto trial = [&](Names names, const std::function<void()>& run) {
    try {
      run();
    } catch (const ContainmentError&) {
      throw;
    } catch (const Error& error) {
      if (error.code() == EINTR) throw;
      for (const char* name : names) proofs[name] = {Status::kUntested, "", error.what()};
    }
  };
  // If this one cannot even start, neither would the others.
  const auto started = Clock::now();
  try_confinement(stage, proofs);
  const auto pace = std::min(std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - started),
                             std::chrono::milliseconds(30'000));
  trial(kInitRow, [&] { try_init(stage, proofs); });
  trial(kCanaries, [&] { try_canaries(stage, canaries, proofs); });
  if (has_tcp(stage.policy)) trial(kSecretRow, [&] { try_secret(stage, proofs); });
  if (stage.policy.has_live_workspace()) trial(kProtection, [&] { try_protection(stage, canaries, proofs); });
  if (shows_toolchains(stage.policy)) trial(kToolchainRow, [&] { try_toolchains(stage, canaries, proofs); });
  if (stage.policy.writable_root) trial(kGuestRootRow, [&] { try_guest_root(stage, canaries, proofs); });
  trial(kNeighbour, [&] { try_neighbour(stage, proofs); });
  trial(kSizes, [&] { try_sizes(stage, proofs); });
  trial(kMemory, [&] { try_memory(stage, pace, proofs); });
  trial(kTime, [&] { try_time(stage, pace, proofs); });
}

}  // namespace

Report prove_containment(SandboxFactory& factory, const std::string& secret, const Watcher& watcher) {
  Proofs proofs;
  std::string obstacle;
  try {
    Image image = factory.open_image(factory.policy().image, watcher);
    make_private_dir(factory.locations().state);
    const Canaries canaries(factory.policy(), factory.locations(), secret);
    run_trials(set_stage(factory, std::move(image), canaries, secret, watcher), canaries, proofs);
  } catch (const ContainmentError& error) {
    for (const auto& [check, complaint] : error.failures()) {
      proofs[promise_of(check)] = {Status::kBreach, "start a sandbox",
                                   complaint + ", so ironctl runs nothing in it"};
    }
    obstacle = "the sandbox failed its containment check";
  } catch (const Error& error) {
    if (error.code() == EINTR) throw;
    obstacle = error.what();
  }
  return report_of(factory.policy(), proofs, obstacle);
}

Report nothing_proved(const Policy& policy, const std::string& reason) {
  return report_of(policy, {}, reason);
}

}  // namespace ironctl::prove
