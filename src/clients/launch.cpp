#include "clients/launch.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "image/image.hpp"
#include "policy/paths.hpp"
#include "policy/search_path.hpp"
#include "policy/settings.hpp"

namespace ironctl::clients {
namespace {

std::string runsc_path(const Policy& policy, const std::string& name) {
  if (const auto path = find_runsc(policy, name)) return *path;
  throw Error(fmt::format("runsc was not found as {}. Correct --runsc, the policy file or IRONCTL_RUNSC",
                          quote(name)));
}

// Throws if the image is missing. The server would refuse to start, and few clients show why.
bool has_bash(const Policy& policy, const Locations& locations) {
  if (policy.image == kHostImage) return exists("/bin/bash");
  return policy.image != kBuiltinImage && !policy.pull_missing &&
         !open_image(Store(locations.store), policy, policy.image).bash.empty();
}

// The same request, with nothing in it that depends on the current directory or on PATH.
PolicyRequest pin(PolicyRequest request, const Policy& policy, const Locations& locations) {
  if (request.file) request.file = typed_path(*request.file);
  std::erase_if(request.flags,
                [](const Assignment& flag) { return flag.key == "workspace" || flag.key == "runsc"; });
  const std::string here = as_pattern(current_dir());
  for (Assignment& flag : request.flags) {
    if (flag.key != "mounts" && flag.key != "seccomp" && flag.key != "deny_paths") continue;
    Policy alone;
    assign(alone, flag);
    flag.value = find_setting(flag.key)->show(alone).at(0);
    if (flag.key == "deny_paths" && policy.workspace.empty() && !request.any_project)
      flag.value = absolute_path(flag.value, here);
  }
  const auto add = [&](const std::string& key, const std::string& value) {
    request.flags.push_back({key, value, std::string(find_setting(key)->flag)});
  };
  // What the policy file names is left to it, so that editing the file goes on working.
  const auto from_file = [&](const char* key, size_t index) {
    const std::string& origin = policy.origins.at(key).at(index);
    return !origin.starts_with("--") && !origin.starts_with("profile ");
  };
  if (!policy.workspace.empty() && !from_file("workspace", 0)) add("workspace", policy.workspace);
  // An agent makes calls in parallel and leaves servers running, and both need one sandbox.
  if (policy.base_profile == "agent" && !policy.origins.contains("shared")) add("shared", "true");
  // Models write for bash.
  if (has_bash(policy, locations) && policy.shell.empty()) add("shell", "bash");
  if (!policy.runsc.empty()) {
    const std::string path = runsc_path(policy, policy.runsc);
    if (!from_file("runsc", 0) || path != policy.runsc) add("runsc", path);
  }
  // With no workspace, the file's relative deny paths start from the current directory as well.
  for (size_t i = 0; i < policy.deny_paths.size() && policy.workspace.empty() && !policy.mounts.empty() &&
                     !request.any_project;
       ++i) {
    if (from_file("deny_paths", i) && is_within(policy.deny_paths[i], here))
      add("deny_paths", policy.deny_paths[i]);
  }
  return request;
}

std::vector<std::string> arguments_for(const PolicyRequest& request) {
  std::vector<std::string> words{"mcp", "serve"};
  const auto add = [&](std::string_view flag, const std::string& value) {
    words.emplace_back(flag);
    value.starts_with('-') ? words.back() += "=" + value : words.emplace_back(value);
  };
  if (request.any_project) words.emplace_back("--any-project");
  if (request.profile) add("--profile", request.profile->value);
  if (request.file) add("--policy", *request.file);
  for (const Assignment& flag : request.flags) {
    const Setting& setting = *find_setting(flag.key);
    setting.value_name.empty() ? void(words.emplace_back(setting.flag)) : add(setting.flag, flag.value);
  }
  return words;
}

void record_locations(Launch& launch) {
  const auto home = environment_variable("IRONCTL_HOME");
  launch.locations["IRONCTL_HOME"] = home ? typed_path(*home) : "";
  for (const char* name : {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"}) {
    const std::string value = environment_variable(name).value_or("");
    launch.locations[name] = !home && value.starts_with('/') ? value : "";
  }
  std::string& runsc = launch.locations["IRONCTL_RUNSC"];
  if (!launch.policy.runsc.empty()) return;
  if (const auto name = environment_variable("IRONCTL_RUNSC")) {
    runsc = runsc_path(launch.policy, *name);
  } else if (const auto path = find_runsc(launch.policy, "runsc")) {
    // A desktop's PATH lacks what a shell's profile adds.
    if (*path != "/usr/bin/runsc" && *path != "/bin/runsc") runsc = *path;
  } else {
    launch.notes.emplace_back("no command will run until gVisor's runsc is installed. See `ironctl doctor`");
  }
}

void record_variables(Launch& launch, const PolicyRequest& request) {
  std::map<std::string, bool> has_value;
  // A policy does not tell which of its file's variables were inherited; those have the value they have here.
  for (const auto& [name, value] : launch.policy.env) {
    if (environment_variable(name.c_str()) == value) has_value[name] = false;
  }
  for (const Assignment& flag : request.flags) {
    if (flag.key == "env") has_value[variable_name(flag.value)] = false;
  }
  for (const Assignment& flag : request.flags) {
    if (flag.key == "env" && contains(flag.value, "=")) has_value[variable_name(flag.value)] = true;
  }
  for (const Secret& secret : launch.policy.secrets) {
    if (!secret.variable.empty()) has_value.insert({secret.variable, false});
  }
  if (launch.policy.ssh_agent) has_value.insert({"SSH_AUTH_SOCK", false});
  for (const auto& [name, spelled] : has_value) {
    if (spelled) {
      launch.spelled_out.push_back(name);
    } else if (name != "HOME" && name != "PATH") {
      launch.passed_on.push_back(name);
    }
  }
  if (launch.policy.network == Network::kDeny && !launch.policy.pull_missing) return;
  for (const char* name :
       {"https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"}) {
    if (!environment_variable(name)) continue;
    launch.notes.push_back(fmt::format(
        "{} is set here, but is not recorded, as it may hold a password. Add it to the entry's environment "
        "if the client does not pass it on",
        name));
    return;
  }
}

}  // namespace

Launch plan_launch(const PolicyRequest& request) {
  const Locations locations = Locations::from_environment();
  const PolicyRequest pinned = pin(request, resolve_policy(request, locations), locations);
  Launch launch{.program = own_program(), .arguments = arguments_for(pinned)};
  try {
    launch.policy = resolve_policy(pinned, locations);
  } catch (const Error& error) {
    throw error.within("with its paths made absolute");
  }
  record_locations(launch);
  record_variables(launch, request);
  return launch;
}

}  // namespace ironctl::clients
