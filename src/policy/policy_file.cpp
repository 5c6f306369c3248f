#include "policy/policy_file.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "policy/settings.hpp"

namespace ironctl {
namespace {

std::string scalar_text(const Json& value, const std::string& origin, const std::string& key) {
  if (value.is_structured() || value.is_null())
    throw Error(fmt::format("{}: {} takes a single value, and no {}", origin, key, value.type_name()));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

class Reader {
  using Section = PolicyFile::Section;

 public:
  explicit Reader(const std::string& path) : path_(path), directory_(absolute_path("..", path)) {}

  PolicyFile read() {
    const std::string text = read_file(path_, kMiB);
    Json json;
    try {
      json = trim(decode_text_file(text)).empty() ? Json::object() : parse_typed_json(text, &lines_);
    } catch (const Error& error) {
      throw error.within(path_);
    }
    // First, since a later version's keys would otherwise look like mistakes.
    for (const auto& [key, value] : json.items()) {
      if (PolicyFile::normal_key(key) == "version" && value != 1 && value != "1") {
        throw Error(fmt::format("{}: the version is {}, and this ironctl reads version 1. Upgrade ironctl",
                                origin_of("/" + key), quote(value.dump())));
      }
    }
    file_.top = read_section(json, "");
    return std::move(file_);
  }

 private:
  [[nodiscard]] std::string origin_of(const std::string& where) const {
    return fmt::format("{}, line {}", path_, lines_.contains(where) ? lines_.at(where) : 1);
  }

  void require_object(const Json& json, const std::string& where, std::string_view what) const {
    if (!json.is_object())
      throw Error(
          fmt::format("{}: {} must be a JSON object, as in {{\"memory\": \"1g\"}}", origin_of(where), what));
  }

  Section read_section(const Json& json, const std::string& where) {
    const bool top = where.empty();
    require_object(json, where, top ? "a policy" : "a profile");
    Section section;
    std::set<std::string> seen;
    for (const auto& [written, value] : json.items()) {
      const std::string key = PolicyFile::normal_key(written);
      const std::string place = fmt::format("{}/{}", where, written);
      const std::string origin = origin_of(place);
      if (!seen.insert(key).second)
        throw Error(fmt::format("{}: the key {} appears twice. Remove one", origin, quote(key)));
      if (top && (key == "version" || key == "$schema")) continue;
      if (top && key == "profiles") {
        require_object(value, place, "profiles");
        for (const auto& [name, profile] : value.items()) {
          if (!file_.profiles
                   .emplace(to_lower(name), read_section(profile, fmt::format("{}/{}", place, name)))
                   .second) {
            throw Error(fmt::format("{}: the profile {} appears twice. Remove one", origin, quote(name)));
          }
        }
      } else if (top && key == "workspaces") {
        read_workspaces(value, place);
      } else if (key == "profile") {
        section.profile = {key, scalar_text(value, origin, key), origin};
      } else {
        read_setting({key, "", origin, directory_}, value, section);
      }
    }
    Policy trial;
    for (const Assignment& assignment : section.assignments) assign(trial, assignment);
    return section;
  }

  void read_workspaces(const Json& json, const std::string& where) {
    require_object(json, where, "workspaces");
    for (const auto& [directory, settings] : json.items()) {
      const std::string place = fmt::format("{}/{}", where, directory);
      require_object(settings, place, "a workspace");
      const Section section = read_section(settings, place);
      const auto is_other = [](const Assignment& assignment) { return assignment.key != "allow_hosts"; };
      if (section.profile || std::ranges::any_of(section.assignments, is_other))
        throw Error(fmt::format("{}: a workspace takes only allow_hosts. Put the rest into a profile",
                                origin_of(place)));
      std::vector<HostRule>& hosts = file_.saved_hosts[HostPath(typed_path(directory, directory_))];
      for (const Assignment& host : section.assignments) hosts.push_back(HostRule::parse(host.value));
    }
  }

  static void read_setting(Assignment assignment, const Json& value, Section& section) {
    const Setting* setting = find_setting(assignment.key);
    if (setting == nullptr) {
      std::vector<std::string> keys{"profile", "profiles", "version", "workspaces"};
      for (const Setting& known : all_settings()) keys.emplace_back(known.key);
      throw Error(fmt::format("{}: unknown key {}.{} ironctl-policy(5) lists the keys", assignment.origin,
                              quote(assignment.key), suggestion(assignment.key, keys)));
    }
    const auto add = [&](const std::string& prefix, const Json& item) {
      assignment.value = assignment.key == "secrets" && item.is_object()
                             ? dump_json(item)
                             : prefix + scalar_text(item, assignment.origin, assignment.key);
      section.assignments.push_back(assignment);
    };
    if (setting->kind == Setting::Kind::kList && value.is_array()) {
      for (const Json& item : value) add("", item);
    } else if (assignment.key == "env" && value.is_object()) {
      for (const auto& [name, item] : value.items()) add(name + "=", item);
    } else if (!value.is_null()) {
      add("", value);
    }
  }

  std::string path_;
  std::string directory_;
  KeyLines lines_;
  PolicyFile file_;
};

}  // namespace

std::string PolicyFile::normal_key(const std::string& key) {
  std::string normal = to_lower(trim(key));
  std::replace(normal.begin(), normal.end(), '-', '_');
  return normal;
}

PolicyFile PolicyFile::read(const std::string& path) {
  return Reader(path).read();
}

}  // namespace ironctl
