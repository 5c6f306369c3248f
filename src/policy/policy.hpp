#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "policy/caller.hpp"
#include "policy/host_rule.hpp"
#include "policy/mount.hpp"
#include "policy/seccomp.hpp"
#include "policy/secret.hpp"
#include "policy/url_rule.hpp"

namespace ironctl {

constexpr uint32_t kGuestId = 65532;

constexpr std::string_view kGuestHome = "/home/ironctl";

enum class WorkspaceMode { kReadOnly, kReadWrite, kCopy };
// gVisor does not filter a system call again once a tracer has changed it. So commands may either set their
// tracees' registers, as gdb does, or stop them at system calls, as strace does, and never both.
enum class Ptrace { kOff, kDebug, kTrace };
enum class Network { kDeny, kRestricted, kAllow };

// Of the host's loopback and the sandbox's, where one leads to the other.
struct PortPair {
  uint16_t host = 0;
  uint16_t guest = 0;

  void visit(auto& field) { field(host, guest); }
};

// What a command may use. The operator makes it once, and nothing changes it afterwards.
struct Policy {
  std::string profile = "default";
  std::string base_profile = "default";  // the built-in one that `profile` is, or builds on
  std::string image = "builtin";
  bool pull_missing = false;
  bool plain_http = false;
  std::optional<std::chrono::milliseconds> timeout;
  uint64_t memory = 512 * kMiB;
  double cpus = 1;
  uint64_t pids = 256;
  uint64_t tmp_size = 64 * kMiB;
  bool require_cgroups = false;
  uint64_t max_output = 16 * kKiB;
  std::string seccomp_source = "default";
  SeccompProfile seccomp;
  std::map<std::string, std::string> env;
  uint32_t user = kGuestId;
  std::string runsc;  // empty to search for it
  std::string shell;  // empty for the image's sh

  // Paths on the host are absolute, and those of the workspace and the mounts have no symlinks.
  HostPath workspace;
  WorkspaceMode workspace_mode = WorkspaceMode::kReadOnly;
  std::vector<Mount> mounts;
  std::vector<std::string> deny_paths;
  bool package_cache = false;
  // A directory of ironctl's own to show at kGuestHome. Only `ironctl run` sets it.
  HostPath home;
  uint64_t checkpoints = 0;  // how many to keep
  std::chrono::milliseconds checkpoint_interval = std::chrono::minutes(1);

  Network network = Network::kDeny;
  std::vector<HostRule> allow_hosts;
  std::vector<std::string> allow_presets;
  std::vector<UrlRule> allow_urls;
  std::vector<Secret> secrets;
  std::vector<PortPair> published;
  std::vector<PortPair> forwarded;
  bool ssh_agent = false;
  std::string ssh_agent_socket;  // the caller's; empty if it has none
  // The files and directories of certificates that the caller's variables name.
  std::vector<std::string> ca_paths;
  // Where the workspace's saved hosts are. Empty if none apply.
  std::string saved_hosts_file;

  // Calls with this policy run in one lasting sandbox, which ends when it has had none for `shared_idle`.
  bool shared = false;
  std::chrono::milliseconds shared_idle = std::chrono::minutes(30);

  Ptrace ptrace = Ptrace::kOff;
  bool toolchains = false;
  bool writable_root = false;
  // What is written there is kept in memory. Only a build has 0, for the disk and no limit.
  uint64_t root_size = 4 * kGiB;
  // Of the process that read the policy, if follows_caller(). No part of what identifies a shared sandbox.
  Caller caller;
  // The workspace as the user knows it, if that is through a symlink.
  std::string workspace_alias;

  // What it was read from, and the server's TLS files. No sandbox may write them.
  std::vector<std::string> source_files;
  // By key, where each value that is not a default was set.
  std::map<std::string, std::vector<std::string>> origins;

  [[nodiscard]] bool writes_to_host() const;
  // Whether any connection can enter or leave a sandbox.
  [[nodiscard]] bool has_connections() const {
    return network != Network::kDeny || !published.empty() || !forwarded.empty() || ssh_agent;
  }
  // Whether commands get the caller's PATH, time zone and umask, and the variables of a login.
  [[nodiscard]] bool follows_caller() const { return toolchains || base_profile == "agent"; }
  [[nodiscard]] uint64_t memory_for_root() const { return writable_root ? root_size : 0; }
  [[nodiscard]] bool is_marketplace() const { return base_profile == "marketplace"; }
  [[nodiscard]] bool has_live_workspace() const {
    return workspace_mode == WorkspaceMode::kReadWrite && !workspace.empty();
  }
  [[nodiscard]] bool takes_checkpoints() const {
    return checkpoints > 0 && (has_live_workspace() || is_copy_mode());
  }
  [[nodiscard]] bool is_copy_mode() const {
    return workspace_mode == WorkspaceMode::kCopy && !workspace.empty();
  }
};

// One value for one setting, as the operator wrote it.
struct Assignment {
  std::string key;
  std::string value;
  std::string origin;
  std::string directory;  // that relative paths start from; empty for the current one
};

}  // namespace ironctl
