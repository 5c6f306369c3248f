#include "session/identity.hpp"

#include <fmt/core.h>
#include <sha2.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/mount_table.hpp"
#include "base/text.hpp"
#include "policy/saved_hosts.hpp"
#include "policy/search_path.hpp"
#include "policy/settings.hpp"
#include "wire/codec.hpp"

namespace ironctl {
namespace {

// These say how a call is made or a sandbox is found, and nothing about what a sandbox is. The seccomp
// profile counts by its content.
constexpr std::array<std::string_view, 8> kNotOfTheSandbox{"timeout", "max_output",  "pull",  "plain_http",
                                                           "shared",  "shared_idle", "shell", "seccomp"};

std::string digest_of(const std::vector<std::string>& parts) {
  const std::string bytes = wire::encode(parts);
  std::array<char, SHA256_DIGEST_STRING_LENGTH> hex{};
  SHA256Data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), hex.data());
  return hex.data();
}

// `parts` hold no variable's value, and `private_parts` may.
SupervisorKey make_key(const Policy& policy, const std::vector<std::string>& parts,
                       std::vector<std::string> private_parts = {}) {
  constexpr size_t kLabelLength = 12;
  const std::string digest = digest_of(parts);
  private_parts.insert(private_parts.end(), {digest, wire::encode(policy.env), policy.ssh_agent_socket});
  std::set<std::string> secrets;
  for (const Secret& secret : policy.secrets) secrets.insert(wire::encode(secret));
  private_parts.insert(private_parts.end(), secrets.begin(), secrets.end());
  return {digest.substr(0, kLabelLength), digest_of(private_parts)};
}

// By what they show and not by their namespace, since some agents make a new one for each command.
std::vector<std::string> describe_mounts(const Policy& policy) {
  std::vector<std::string> shown{policy.workspace, "/usr", "/etc"};
  for (const Mount& mount : policy.mounts) shown.push_back(mount.source);
  std::vector<std::string> parts;
  for (const MountEntry& mount : parse_mount_table(read_file("/proc/self/mountinfo"))) {
    const auto affects = [&](const std::string& path) {
      return is_within(path, mount.point) || is_within(mount.point, path);
    };
    if (std::none_of(shown.begin(), shown.end(), affects)) continue;
    parts.push_back(fmt::format("{} {} {} {}", mount.point, mount.root,
                                status_at(AT_FDCWD, mount.point).value_or(FileStatus{}).st_dev,
                                ::access(mount.point.c_str(), W_OK) < 0 && errno == EROFS));
  }
  std::sort(parts.begin(), parts.end());
  return parts;
}

std::vector<std::string> describe_process(const Policy& policy) {
  std::vector<std::string> parts{read_file("/proc/self/cgroup"), read_file("/proc/self/limits"),
                                 try_read_file("/proc/self/attr/current").value_or(""),
                                 std::to_string(::getpriority(PRIO_PROCESS, 0)),
                                 join(describe_mounts(policy), "\n")};
  for (const char* path : {"exe", "ns/net", "ns/pid", "ns/user", "root"}) {
    FileStatus status{};
    ::stat(fmt::format("/proc/self/{}", path).c_str(), &status);
    parts.push_back(fmt::format("{}:{}:{}", status.st_dev, status.st_ino,
                                path == std::string_view("exe") ? status.st_ctime : 0));
  }
  for (const std::string& line : split(read_file("/proc/self/status"), '\n')) {
    for (const char* field :
         {"Uid:", "Gid:", "Groups:", "NoNewPrivs:", "Seccomp", "CapEff:", "Cpus_allowed:"}) {
      if (line.starts_with(field)) parts.push_back(line);
    }
  }
  // Not all of them, as agents give each command some that differ.
  std::set<std::string> variables;
  for (const std::string& variable : own_environment()) {
    const std::string name = to_lower(variable_name(variable));
    if (name == "path" || name == "home" || name.ends_with("_proxy") || name.starts_with("xdg_") ||
        name.starts_with("git_config") || name.starts_with("ironctl_"))
      variables.insert(variable);
  }
  parts.insert(parts.end(), variables.begin(), variables.end());
  return parts;
}

}  // namespace

std::string SupervisorKey::make_verifier() const {
  const std::string salt = random_hex(16);
  return salt + ":" + digest_of({salt, fingerprint});
}

bool SupervisorKey::matches(const std::string& verifier) const {
  const std::string salt = verifier.substr(0, verifier.find(':'));
  return verifier == salt + ":" + digest_of({salt, fingerprint});
}

SupervisorKey SupervisorKey::for_shared_sandbox(const Policy& policy, const Locations& locations) {
  std::vector<std::string> parts{policy.seccomp.json};
  for (const Setting& setting : all_settings()) {
    if (std::ranges::find(kNotOfTheSandbox, setting.key) != kNotOfTheSandbox.end()) continue;
    std::vector<std::string> values = setting.show(policy);
    // The first mount can decide who owns the files. In other lists neither order nor repetition matters.
    if (setting.key != "mounts") {
      std::ranges::sort(values);
      values.erase(std::unique(values.begin(), values.end()), values.end());
    }
    // So that a setting which a later release adds, and nobody sets, leaves the label as it is.
    if (values != setting.show(Policy()))
      parts.insert(parts.end(), {std::string(setting.key), wire::encode(values)});
  }
  // What this caller's own sandbox would protect or hide, if a command could reach it.
  std::set<std::string> own_paths(policy.source_files.begin(), policy.source_files.end());
  own_paths.insert({locations.store, locations.cache, locations.config});
  for (const std::string& path : own_paths) {
    if (is_within_reach(policy, path)) parts.push_back(path);
  }
  // Saving a host leaves the label as it is, except for a caller to whom other saved hosts apply.
  const auto has_saved = [&](const std::string& file) {
    return !read_saved_hosts(file, policy.workspace).empty();
  };
  if (policy.saved_hosts_file != locations.policy_file() &&
      (has_saved(policy.saved_hosts_file) || has_saved(locations.policy_file())))
    parts.push_back("saved hosts: " + policy.saved_hosts_file);
  return make_key(policy, parts);
}

SupervisorKey SupervisorKey::for_standby(const Policy& policy) {
  std::vector<std::string> parts{policy.profile,
                                 policy.seccomp.json,
                                 wire::encode(policy.source_files),
                                 wire::encode(policy.ca_paths),
                                 policy.saved_hosts_file,
                                 wire::encode(policy.caller.variables),
                                 policy.workspace_alias};
  for (const Setting& setting : all_settings()) {
    // The audit log shows the settings that were given.
    parts.push_back(fmt::format("{} {}", setting.key, policy.origins.contains(std::string(setting.key))));
    parts.push_back(wire::encode(setting.show(policy)));
  }
  return make_key(policy, parts, describe_process(policy));
}

}  // namespace ironctl
