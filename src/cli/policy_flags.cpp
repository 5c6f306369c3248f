#include "cli/policy_flags.hpp"

#include "policy/resolve.hpp"
#include "policy/settings.hpp"
#include "runtime/runsc.hpp"

namespace ironctl::cli {

std::vector<Option> with_policy_options(std::vector<Option> own) {
  own.push_back({"--profile", "NAME", "default, agent, marketplace, or one of the policy file's"});
  own.push_back({"--policy", "FILE", "The policy file (ironctl/policy.json in your config directory)"});
  for (const Setting& setting : all_settings()) {
    own.push_back({std::string(setting.flag), std::string(setting.value_name), std::string(setting.help),
                   setting.kind == Setting::Kind::kList});
  }
  return own;
}

Option any_project_option() {
  return {"--any-project", "", "Take the repository around the current directory as the workspace"};
}

PolicyRequest policy_request_from(const Arguments& arguments) {
  PolicyRequest request{.file = arguments.value("--policy")};
  if (arguments.has("--any-project"))
    request.defaults = {{"workspace", project_around(HostPath(current_dir())), "--any-project"}};
  if (const auto profile = arguments.value("--profile")) request.profile = {"profile", *profile, "--profile"};
  for (const Setting& setting : all_settings()) {
    const std::string flag(setting.flag);
    for (const std::string& value : arguments.values(flag))
      request.flags.push_back({std::string(setting.key), value, flag});
  }
  return request;
}

void prefer_writable_root(PolicyRequest& request, const Policy& plain) {
  if (!plain.origins.contains("writable_root") && plain.seccomp.name == "default" &&
      !plain.is_marketplace() && !Runsc::places(plain).empty() &&
      !Runsc::find(plain, Locations::from_environment().state).is_old())
    request.flags.push_back({"writable_root", "true", "--writable-root"});
}

Policy policy_from(const Arguments& arguments) {
  return resolve_policy(policy_request_from(arguments), Locations::from_environment());
}

}  // namespace ironctl::cli
