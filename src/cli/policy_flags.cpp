#include "cli/policy_flags.hpp"

#include "policy/settings.hpp"

namespace ironctl::cli {

std::vector<Option> with_policy_options(std::vector<Option> own) {
  for (const Setting& setting : all_settings()) {
    own.push_back({std::string(setting.flag), std::string(setting.value_name), std::string(setting.help),
                   setting.kind == Setting::Kind::kList});
  }
  return own;
}

Policy policy_from(const Arguments& arguments) {
  std::vector<Assignment> assignments;
  for (const Setting& setting : all_settings()) {
    const std::string flag(setting.flag);
    for (const std::string& value : arguments.values(flag))
      assignments.push_back({std::string(setting.key), value, flag});
  }
  return make_policy(assignments);
}

}  // namespace ironctl::cli
