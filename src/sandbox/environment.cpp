#include "sandbox/environment.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/root_dir.hpp"
#include "base/text.hpp"
#include "policy/search_path.hpp"
#include "policy/toolchain_table.hpp"
#include "workspace/package_cache.hpp"
#include "workspace/toolchains.hpp"

namespace ironctl {
namespace {

using Variables = std::map<std::string, std::string>;

constexpr const char* kUsualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

bool is_writable_inside(const SandboxPlan& plan, const std::string& path) {
  if (!path.starts_with('/')) return false;
  const GuestPath place(path);
  const auto holds_it = [&](const Mount& mount) {
    return mount.writable && place.is_within(mount.destination);
  };
  return place.is_within(GuestPath("/tmp")) || std::ranges::any_of(plan.host.root.mounts, holds_it);
}

std::string followed_path(const SandboxPlan& plan, const Caller& caller) {
  std::vector<std::string> kept;
  for (const std::string& directory : split(caller.get("PATH") + ":" + kUsualPath, ':')) {
    const auto is_a_program_there = [&](const Mount& mount) {
      return !mount.immutable && mount.destination.parent() == GuestPath(directory) && !mount.writable &&
             !exists(mount.source.str() + "/.");
    };
    const bool stays =
        !directory.starts_with('/') || std::ranges::any_of(plan.host.root.mounts, is_a_program_there);
    const std::string name = stays ? directory : name_in_sight(plan, directory);
    if (!name.empty() && std::ranges::count(kept, name) == 0) kept.push_back(name);
  }
  return join(kept, ":");
}

void follow_tools(const SandboxPlan& plan, const Caller& caller, Variables& variables) {
  variables["PATH"] = followed_path(plan, caller);
  for (const std::string& name : split(kPrefixVariables, ' ')) {
    const std::string prefix = caller.get(name);
    if (prefix.starts_with('/') && is_in_sight(plan, prefix + "/bin")) variables[name] = prefix;
  }
  for (const std::string& name : split(kVersionVariables, ' ')) {
    if (caller.variables.contains(name)) variables[name] = caller.get(name);
  }
  // ironctl-sh cannot start a sandbox within this one.
  const std::string shell = caller.get("SHELL");
  if (is_system_path(shell) && !contains(shell, "ironctl")) variables["SHELL"] = shell;
}

std::string account_name(const RootDir& root, uint32_t uid) {
  const auto entry = root.find("/etc/passwd");
  if (!entry || !S_ISREG(entry->status.st_mode) || (entry->status.st_mode & 0444) != 0444 ||
      static_cast<size_t>(entry->status.st_size) > kMaxSmallFile)
    return {};
  const Fd file = open_at(entry->parent.get(), entry->name, O_RDONLY | O_NOFOLLOW);
  for (const std::string& line : split(read_to_end(file.get(), "the image's passwd"), '\n')) {
    const size_t name_end = line.find(':');
    const size_t id = line.find(':', name_end + 1);
    if (id != std::string::npos && name_end <= 256 && line.substr(id).starts_with(fmt::format(":{}:", uid)))
      return printable(line.substr(0, name_end));
  }
  return {};
}

// So that package managers install into the root with no sudo, and ask nothing.
void open_root_to_installers(Variables& variables) {
  variables.insert({{"npm_config_prefix", "/usr/local"},
                    {"CARGO_INSTALL_ROOT", "/usr/local"},
                    {"GOBIN", "/usr/local/bin"},
                    {"PIP_BREAK_SYSTEM_PACKAGES", "1"},
                    {"DEBIAN_FRONTEND", "noninteractive"}});
  variables["PATH"] =
      fmt::format("{}:{}:{}/.local/bin", wire::kToolDirectory, variables["PATH"], variables["HOME"]);
}

std::vector<std::string> as_entries(const Variables& variables) {
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace

const Caller& caller_for(const SandboxPlan& plan, const std::optional<Caller>& sender) {
  // `ironctl run` has prepared the PATH that its agent needs.
  return sender && plan.policy.home.empty() ? *sender : plan.policy.caller;
}

bool is_in_sight(const SandboxPlan& plan, const std::string& path) {
  const GuestPath place(path);
  const auto shows_it = [&](const Mount& mount) {
    return !mount.immutable && place.is_within(mount.destination);
  };
  const auto leads_to_it = [&](const auto& link) { return is_within(place.str(), link.first); };
  return (plan.image.name == kHostImage && is_system_path(place.str())) ||
         std::ranges::any_of(plan.host.root.mounts, shows_it) ||
         std::ranges::any_of(plan.host.root.links, leads_to_it);
}

std::string name_in_sight(const SandboxPlan& plan, const std::string& path) {
  if (is_in_sight(plan, path)) return path;
  if (!exists(path) || is_within_reach(plan.policy, path)) return {};
  const std::string real = real_path(path);
  return is_in_sight(plan, real) ? real : "";
}

std::vector<std::string> environment_of(const SandboxPlan& plan, const Caller& caller,
                                        const Variables& network_variables) {
  const Policy& policy = plan.policy;
  Variables variables = plan.host.variables;
  variables["PATH"] = kUsualPath;
  for (const std::string& entry : plan.image.env) {
    if (const size_t equals = entry.find('='); equals != std::string::npos)
      variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  if (!is_writable_inside(plan, variables["HOME"])) variables["HOME"] = "/tmp";
  const auto set = [&](const Variables& more) {
    for (const auto& [name, value] : more) variables[name] = value;
  };
  if (policy.follows_caller()) {
    if (plan.image.name == kHostImage) follow_tools(plan, caller, variables);
    if (caller.variables.contains("TZ")) variables["TZ"] = caller.get("TZ");
  }
  // As git's system config, it yields to the repository's own.
  if (plan.configures_git()) variables["GIT_CONFIG_SYSTEM"] = wire::kGitConfigPath;
  // Cargo's own git does not read that file, and so would not find a host's secret.
  if (!policy.secrets.empty() &&
      RootDir(plan.image.name == kHostImage ? "/" : plan.image.rootfs).find("/usr/bin/git"))
    variables["CARGO_NET_GIT_FETCH_WITH_CLI"] = "true";
  if (!policy.home.empty()) variables["HOME"] = kGuestHome;
  if (policy.package_cache) set(package_cache_variables());
  if (policy.writable_root) open_root_to_installers(variables);
  set(network_variables);
  set(policy.env);
  return as_entries(variables);
}

std::vector<std::string> environment_of_step(const SandboxPlan& plan, Variables variables,
                                             const Variables& network_variables) {
  for (const Variables* more : {&network_variables, &plan.policy.env}) {
    for (const auto& [name, value] : *more) variables[name] = value;
  }
  return as_entries(variables);
}

Variables login_variables(const Policy& policy, const Image& image) {
  const RootDir root(image.rootfs);
  const std::string name = account_name(root, policy.user);
  Variables variables;
  variables["USER"] = variables["LOGNAME"] = name.empty() ? "sandbox" : name;
  if (!image.shell.empty()) variables["SHELL"] = image.bash.empty() ? image.shell : image.bash;
  // The image `host` has the host's /etc/localtime.
  constexpr std::string_view kZones = "/usr/share/zoneinfo/";
  const std::string zone = image.name == kHostImage ? "" : real_path_so_far("/etc/localtime");
  if (zone.starts_with(kZones) && root.find(zone)) variables["TZ"] = zone.substr(kZones.size());
  return variables;
}

}  // namespace ironctl
