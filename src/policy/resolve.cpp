#include "policy/resolve.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"
#include "policy/policy_file.hpp"
#include "policy/search_path.hpp"
#include "policy/settings.hpp"

namespace ironctl {
namespace {

using Layer = std::vector<Assignment>;

std::optional<Layer> builtin_profile(const std::string& name, bool distrust_current_dir) {
  Layer layer;
  if (name == "agent") {
    layer = {
        {"image", "host"},      {"workspace_mode", "rw"}, {"memory", "4g"},          {"cpus", "2"},
        {"pids", "1024"},       {"tmp_size", "2g"},       {"package_cache", "true"}, {"checkpoints", "100"},
        {"toolchains", "true"}, {"ptrace", "debug"}};
    if (!distrust_current_dir) layer.push_back({"workspace", "."});
  } else if (name == "marketplace") {
    layer = {{"image", "host"}, {"seccomp", "marketplace"}};
  } else if (name != "default") {
    return std::nullopt;
  }
  for (Assignment& assignment : layer) assignment.origin = "profile " + name;
  return layer;
}

// After the built-in profile's.
constexpr int kFileLayer = 1;

struct Layers {
  std::string builtin;
  std::vector<Layer> in_order;
};

Layers stack_layers(const PolicyRequest& request, const PolicyFile& file, Assignment chosen) {
  std::vector<Layer> upper{request.flags};
  if (file.agents.contains(request.agent))
    upper.insert(upper.begin(), file.agents.at(request.agent).assignments);
  std::set<std::string> used;
  // A profile of the file may have a built-in one's name, and then builds on that.
  while (file.profiles.contains(to_lower(chosen.value)) && used.insert(to_lower(chosen.value)).second) {
    const PolicyFile::Section& section = file.profiles.at(to_lower(chosen.value));
    upper.insert(upper.begin(), section.assignments);
    if (section.profile) {
      chosen = *section.profile;
    } else if (!builtin_profile(to_lower(chosen.value), true)) {
      chosen.value = request.fallback_profile;
    }
  }
  const std::string name = to_lower(chosen.value);
  auto base = builtin_profile(name, request.distrust_current_dir || request.any_project);
  if (!base) {
    if (used.contains(name))
      throw Error(fmt::format("{}: the profile {} builds on itself", chosen.origin, quote(name)));
    std::vector<std::string> names{"default", "agent", "marketplace"};
    for (const auto& profile : file.profiles) names.push_back(profile.first);
    throw Error(fmt::format("{}: there is no profile {}, only: {}.{}", chosen.origin, quote(name),
                            join(names, ", "), suggestion(name, names)));
  }
  base->insert(base->end(), request.defaults.begin(), request.defaults.end());
  upper.insert(upper.begin(), {*base, file.top.assignments});
  return {name, upper};
}

// The position of the last layer that sets the key, or -1.
int layer_of(const Layers& layers, std::string_view key) {
  int found = -1;
  for (int i = 0; i < std::ssize(layers.in_order); ++i) {
    for (const Assignment& assignment : layers.in_order[i]) found = assignment.key == key ? i : found;
  }
  return found;
}

[[noreturn]] void refuse_setting(const Policy& policy, const std::string& key, std::string_view reason) {
  throw Error(fmt::format("{}: {}", policy.origins.at(key).back(), reason));
}

void settle_network(Policy& policy, const Layers& layers) {
  constexpr std::array kOpeners{"secrets", "allow_urls", "allow_presets"};
  for (const char* key : kOpeners) {
    if (!policy.origins.contains(key) || policy.origins.contains("network")) continue;
    policy.network = Network::kRestricted;
    policy.origins["network"] = {policy.origins.at(key).back()};
  }
  if (policy.network != Network::kDeny) return;
  for (const char* key : {"allow_hosts", kOpeners[0], kOpeners[1], kOpeners[2]}) {
    // A later "deny" is a deliberate tightening.
    if (policy.origins.contains(key) && layer_of(layers, "network") <= layer_of(layers, key))
      refuse_setting(policy, key, "hosts are allowed, but the network is deny. Add --network restricted");
    policy.origins.erase(key);
  }
  policy.allow_hosts.clear();
  policy.allow_presets.clear();
  policy.allow_urls.clear();
  policy.secrets.clear();
}

// What the network takes from the caller's environment.
void read_network_variables(Policy& policy) {
  if (const auto socket = environment_variable("SSH_AUTH_SOCK"); socket && policy.ssh_agent)
    policy.ssh_agent_socket = typed_path(*socket);
  std::set<std::string> paths;
  for (const char* name : {"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
                           "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"}) {
    for (const std::string& path : split(environment_variable(name).value_or(""), ':'))
      paths.insert(typed_path(path));
  }
  policy.ca_paths.assign(paths.begin(), paths.end());
  // The proxy believes these about who may get a secret.
  for (const std::string& path : policy.ca_paths) {
    if (!policy.secrets.empty() && is_within_reach(policy, path)) policy.source_files.push_back(path);
  }
}

void settle_contradictions(Policy& policy, const Layers& layers, bool any_project) {
  const auto refuse = [&](const char* key, std::string_view reason) { refuse_setting(policy, key, reason); };
  const int flags = static_cast<int>(layers.in_order.size()) - 1;
  if (policy.workspace.empty() && !any_project) {
    if (layer_of(layers, "workspace_mode") == flags)
      refuse("workspace_mode", "there is no workspace. Add --workspace DIR");
    if (layer_of(layers, "package_cache") == flags)
      refuse("package_cache", "the cache is a workspace's. Add --workspace DIR");
    policy.package_cache = false;
  }
  std::set<uint16_t> ports;
  for (const PortPair& port : policy.published) {
    if (!ports.insert(port.host).second)
      refuse("publish", fmt::format("the host's port {} is published twice", port.host));
  }
  for (const PortPair& port : policy.forwarded) {
    if (std::ranges::count(policy.published, port.guest, &PortPair::guest) > 0)
      refuse("forward", fmt::format("the sandbox's port {} is both published and forwarded", port.guest));
  }
  if (policy.is_marketplace() && policy.writable_root)
    refuse("writable_root", "the profile marketplace has a read-only root, and no sudo. Use another profile");
  if (policy.is_marketplace() && (policy.has_connections() || policy.writes_to_host())) {
    throw Error(
        "the profile marketplace has no network and nothing writable on disk, and a flag or the policy file "
        "asks for one of those. Remove that setting, or use another profile with --seccomp marketplace");
  }
}

void settle_ptrace(Policy& policy, const Layers& layers) {
  if (policy.ptrace == Ptrace::kOff) return;
  if (policy.seccomp.name == "default") return allow_ptrace(policy.seccomp);
  if (layer_of(layers, "ptrace") >= layer_of(layers, "seccomp"))
    refuse_setting(policy, "ptrace", "it adds to the default seccomp profile only. Remove one of the two");
  policy.ptrace = Ptrace::kOff;
  policy.origins["ptrace"] = policy.origins.at("seccomp");
}

std::string policy_path(const PolicyRequest& request, const Locations& locations) {
  if (request.file && request.file->empty()) throw Error("--policy: the value is empty");
  return request.file ? typed_path(*request.file) : locations.policy_file();
}

// A dangling link is an error, since the policy that it led to may have been a strict one.
bool has_policy_file(const PolicyRequest& request, const Locations& locations) {
  FileStatus status{};
  return request.file || ::lstat(locations.policy_file().c_str(), &status) == 0;
}

}  // namespace

PolicyFile read_policy_file(const PolicyRequest& request, const Locations& locations) {
  return has_policy_file(request, locations) ? PolicyFile::read(policy_path(request, locations))
                                             : PolicyFile();
}

PolicyRequest for_an_agent(PolicyRequest request, const Locations& locations) {
  const PolicyFile file = read_policy_file(request, locations);
  if (!request.profile && (!file.top.profile || stack_layers({}, file, *file.top.profile).builtin != "agent"))
    request.profile = {"profile", "agent", "--profile"};
  return request;
}

HostPath project_around(const HostPath& directory) {
  const HostPath home(real_path_so_far(user_home()));
  for (HostPath above = directory; !home.is_within(above); above = above.parent()) {
    // Not in /tmp or the like, where anybody could have made one.
    const mode_t mode = status_at(AT_FDCWD, above).value_or(FileStatus{}).st_mode;
    if ((mode & S_ISVTX) == 0 && exists(above.str() + "/.git")) return above;
  }
  return directory;
}

Policy resolve_policy(const PolicyRequest& request, const Locations& locations) {
  const std::string path = policy_path(request, locations);
  const bool has_file = has_policy_file(request, locations);
  const PolicyFile file = read_policy_file(request, locations);
  const std::optional<Assignment>& named = request.profile ? request.profile : file.top.profile;
  const Layers layers =
      stack_layers(request, file, named.value_or(Assignment{"profile", request.fallback_profile}));

  Policy policy;
  policy.profile = named ? to_lower(named->value) : request.fallback_profile;
  policy.base_profile = layers.builtin;
  if (named) policy.origins["profile"] = {named->origin};
  for (const Layer& layer : layers.in_order) {
    for (const Assignment& assignment : layer) assign(policy, assignment);
  }
  settle_network(policy, layers);
  settle_contradictions(policy, layers, request.any_project);
  if (layers.builtin == "agent" && !policy.workspace.empty()) refuse_personal_workspace(policy.workspace);
  const std::vector<std::string> deny_paths = policy.deny_paths;
  settle_paths(policy, locations);
  if (request.any_project && policy.workspace.empty()) policy.deny_paths = deny_paths;
  refuse_exposed_secrets(policy);
  read_network_variables(policy);
  // A "deny" in a profile or a flag is meant for this very sandbox.
  const bool denied = policy.network == Network::kDeny && layer_of(layers, "network") > kFileLayer;
  if (!policy.workspace.empty() && !policy.is_marketplace() && !denied) policy.saved_hosts_file = path;

  if (has_file && !request.file && !policy.workspace.empty() &&
      HostPath(real_path(path)).is_within(policy.workspace)) {
    throw Error(
        fmt::format("{} lies inside the workspace, and such a file is read only when --policy names it. Do "
                    "that, or move it",
                    path));
  }
  if (has_file) policy.source_files.push_back(path);
  if (!is_bundled_seccomp_profile(policy.seccomp_source))
    policy.source_files.push_back(policy.seccomp_source);
  policy.seccomp = load_seccomp_profile(policy.seccomp_source);
  settle_ptrace(policy, layers);
  if (policy.follows_caller()) policy.caller = Caller::this_process();
  return policy;
}

}  // namespace ironctl
