#include "policy/resolve.hpp"

#include <fmt/core.h>

#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"
#include "policy/policy_file.hpp"
#include "policy/settings.hpp"

namespace ironctl {
namespace {

using Layer = std::vector<Assignment>;

std::optional<Layer> builtin_profile(const std::string& name, bool distrust_current_dir) {
  Layer layer;
  if (name == "agent") {
    layer = {{"image", "host"}, {"workspace_mode", "rw"}, {"memory", "4g"},          {"cpus", "2"},
             {"pids", "1024"},  {"tmp_size", "2g"},       {"package_cache", "true"}, {"checkpoints", "100"}};
    if (!distrust_current_dir) layer.push_back({"workspace", "."});
  } else if (name == "marketplace") {
    layer = {{"image", "host"}, {"seccomp", "marketplace"}};
  } else if (name != "default") {
    return std::nullopt;
  }
  for (Assignment& assignment : layer) assignment.origin = "profile " + name;
  return layer;
}

struct Layers {
  std::string builtin;
  std::vector<Layer> in_order;
};

Layers stack_layers(const PolicyRequest& request, const PolicyFile& file, Assignment chosen) {
  std::vector<Layer> upper{request.flags};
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
  const auto base = builtin_profile(name, request.distrust_current_dir);
  if (!base) {
    if (used.contains(name))
      throw Error(fmt::format("{}: the profile {} builds on itself", chosen.origin, quote(name)));
    std::vector<std::string> names{"default", "agent", "marketplace"};
    for (const auto& profile : file.profiles) names.push_back(profile.first);
    throw Error(fmt::format("{}: there is no profile {}, only: {}.{}", chosen.origin, quote(name),
                            join(names, ", "), suggestion(name, names)));
  }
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

void settle_contradictions(Policy& policy, const Layers& layers) {
  const auto refuse = [&](const char* key, std::string_view reason) {
    throw Error(fmt::format("{}: {}", policy.origins.at(key).back(), reason));
  };
  const int flags = static_cast<int>(layers.in_order.size()) - 1;
  if (policy.network == Network::kDeny && !policy.allow_hosts.empty()) {
    // A later "deny" is a deliberate tightening.
    if (layer_of(layers, "network") <= layer_of(layers, "allow_hosts"))
      refuse("allow_hosts", "hosts are allowed, but the network is deny. Add --network restricted");
    policy.allow_hosts.clear();
    policy.origins.erase("allow_hosts");
  }
  if (policy.workspace.empty()) {
    if (layer_of(layers, "workspace_mode") == flags)
      refuse("workspace_mode", "there is no workspace. Add --workspace DIR");
    if (layer_of(layers, "package_cache") == flags)
      refuse("package_cache", "the cache is a workspace's. Add --workspace DIR");
    policy.package_cache = false;
  }
  std::set<uint16_t> ports;
  for (const PublishedPort& port : policy.published) {
    if (!ports.insert(port.host).second)
      refuse("publish", fmt::format("the host's port {} is published twice", port.host));
  }
  if (layers.builtin == "marketplace" &&
      (policy.network != Network::kDeny || !ports.empty() || policy.writes_to_host())) {
    throw Error(
        "the profile marketplace has no network and nothing writable on disk, and a flag or the policy file "
        "asks for one of those. Remove that setting, or use another profile with --seccomp marketplace");
  }
}

}  // namespace

Policy resolve_policy(const PolicyRequest& request, const Locations& locations) {
  if (request.file && request.file->empty()) throw Error("--policy: the value is empty");
  const std::string path = request.file ? typed_path(*request.file) : locations.config + "/policy.json";
  // A dangling link is an error, since the policy that it led to may have been a strict one.
  FileStatus status{};
  const bool has_file = request.file || ::lstat(path.c_str(), &status) == 0;
  const PolicyFile file = has_file ? PolicyFile::read(path) : PolicyFile();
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
  settle_contradictions(policy, layers);
  if (layers.builtin == "agent" && !policy.workspace.empty()) refuse_personal_workspace(policy.workspace);
  settle_paths(policy, locations);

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
  return policy;
}

}  // namespace ironctl
