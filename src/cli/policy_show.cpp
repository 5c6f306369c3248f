#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "policy/saved_hosts.hpp"
#include "policy/settings.hpp"
#include "workspace/toolchains.hpp"

namespace ironctl::cli {
namespace {

std::string origin_of(const Policy& policy, const std::string& key) {
  if (key == "toolchain_paths") return "found on this machine";
  if (!policy.origins.contains(key)) return "default";
  std::vector<std::string> origins = policy.origins.at(key);
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  return join(origins, "; ");
}

Json typed(const Setting& setting, const std::vector<std::string>& values) {
  if (setting.kind == Setting::Kind::kList) return values;
  if (values.empty()) return nullptr;
  return setting.kind == Setting::Kind::kNumber || setting.kind == Setting::Kind::kSwitch
             ? parse_json(values[0])
             : Json(values[0]);
}

int run_show(const Arguments& arguments) {
  const Policy policy = with_saved_hosts(policy_from(arguments));
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows{{"KEY", "VALUE", "FROM"}};
  const auto add = [&](const std::string& key, const std::vector<std::string>& values, const Json& value) {
    list.push_back({{"name", key}, {"value", value}, {"source", origin_of(policy, key)}});
    rows.push_back({key, values.empty() ? "-" : values[0], origin_of(policy, key)});
    for (size_t i = 1; i < values.size(); ++i) rows.push_back({"", values[i]});
  };
  add("profile", {policy.profile}, policy.profile);
  for (const Setting& setting : all_settings())
    add(std::string(setting.key), setting.show(policy), typed(setting, setting.show(policy)));
  std::vector<std::string> shown;
  for (const Mount& mount : Toolchains::find(policy, Locations::from_environment()).mounts)
    shown.push_back(mount.source);
  if (!shown.empty()) add("toolchain_paths", shown, shown);
  arguments.has("--json") ? print_json(list) : print(format_table(rows));
  return 0;
}

}  // namespace

Subcommand policy_show_command() {
  return {"policy show", "Print the policy in force, and where each value came from",
          with_policy_options({{"--json", "", "Print JSON"}}), run_show};
}

}  // namespace ironctl::cli
