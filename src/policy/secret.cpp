#include "policy/secret.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "policy/policy.hpp"
#include "policy/search_path.hpp"

namespace ironctl {
namespace {

constexpr size_t kMostSecrets = 32;

// The shell may have put a token in the place of its name, as in `--secret $GH_TOKEN@github.com`.
bool seems_a_token(const std::string& name) {
  constexpr size_t kShortestToken = 20;
  const auto has_it = [&](const std::string& variable) { return variable.ends_with("=" + name); };
  const auto has_any = [&](const char* letters) { return name.find_first_of(letters) != std::string::npos; };
  return !environment_variable(name.c_str()) &&
         (std::ranges::any_of(own_environment(), has_it) ||
          (name.size() >= kShortestToken && has_any("0123456789") && has_any("abcdefghijklmnopqrstuvwxyz")));
}

// No message quotes what was given, as that may be the token itself.
std::string checked_variable_name(std::string_view text) {
  std::string name(trim(text));
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (contains(name, "=") || seems_a_token(name))
    throw Error(
        "a secret's value cannot be given here, where others can see it. Export the variable, and "
        "give only its name, as in GH_TOKEN@github.com");
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
      !std::ranges::all_of(name, is_plain))
    throw Error("a secret starts with the name of a variable, as in GH_TOKEN@github.com");
  return name;
}

void add_secret_hosts(Secret& secret, std::string_view hosts) {
  for (const std::string& host : split(hosts, ',')) secret.hosts.push_back(HostRule::parse(host));
}

std::vector<std::string> secret_texts(const Json& value, const std::string& key) {
  std::vector<std::string> texts;
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    if (!item.is_string() || item.get<std::string>().empty())
      throw Error(fmt::format("a secret's {} must be text, and not empty", key));
    texts.push_back(item);
  }
  if (texts.empty() || (texts.size() > 1 && key != "hosts" && key != "command"))
    throw Error(fmt::format("a secret's {} needs one value", key));
  return texts;
}

Secret secret_from_object(const Json& object, const std::string& directory) {
  Secret secret;
  int sources = 0;
  for (const auto& [written, value] : object.items()) {
    const std::string key = to_lower(trim(written));
    const std::vector<std::string> keys{"name", "hosts", "variable", "file", "command"};
    if (std::ranges::count(keys, key) == 0) {
      throw Error(fmt::format("a secret has no key {}, only: {}.{}", quote(key), join(keys, ", "),
                              suggestion(key, keys)));
    }
    const std::vector<std::string> texts = secret_texts(value, key);
    sources += key == "name" || key == "hosts" ? 0 : 1;
    if (key == "name") secret.name = checked_variable_name(texts[0]);
    if (key == "hosts") add_secret_hosts(secret, join(texts, ","));
    if (key == "variable") secret.variable = checked_variable_name(texts[0]);
    if (key == "file") secret.file = typed_path(texts[0], directory);
    if (key == "command")
      secret.command = value.is_array() ? texts : std::vector<std::string>{"/bin/sh", "-c", texts[0]};
  }
  if (secret.name.empty()) throw Error("a secret needs a name");
  if (sources > 1) throw Error("a secret takes only one of variable, file and command");
  return secret;
}

std::string with_variables_expanded(std::string text) {
  constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  for (size_t at = 0; (at = text.find('$', at)) != std::string::npos;) {
    const size_t end = std::min(text.find_first_not_of(kLetters, at + 1), text.size());
    const std::string value = environment_variable(text.substr(at + 1, end - at - 1).c_str()).value_or("");
    text.replace(at, end - at, value);
    at += value.size();
  }
  return text;
}

// As far as can be told without running it. A relative path is tried from the home directory too.
std::vector<std::string> paths_named_by(const std::vector<std::string>& command) {
  std::string script = join(command, " ");
  std::erase_if(script, [](char letter) { return contains("\"'{}", {&letter, 1}); });
  script = with_variables_expanded(script);
  std::ranges::replace_if(
      script,
      [](char letter) {
        return contains("=;|&<>()`\t\n", {&letter, 1});
      },
      ' ');
  std::vector<std::string> paths;
  for (const std::string& word : split(script, ' ')) {
    if (contains(word, "/"))
      paths.insert(paths.end(), {typed_path(word, "/"), typed_path(word, user_home())});
  }
  return paths;
}

bool has_source(const Secret& secret) {
  return !secret.command.empty() || !secret.file.empty() || !secret.variable.empty();
}

}  // namespace

std::string Secret::text() const {
  std::vector<std::string> names;
  std::ranges::transform(hosts, std::back_inserter(names), &HostRule::text);
  return name + "@" + join(names, ",");
}

void add_secret(Policy& policy, const Assignment& given) {
  Secret secret;
  if (given.value.starts_with('{') && !given.directory.empty()) {
    secret = secret_from_object(parse_json(given.value), given.directory);
  } else {
    const size_t at = std::min(given.value.find('@'), given.value.size());
    secret.name = checked_variable_name(contains(given.value, "=") ? given.value : given.value.substr(0, at));
    add_secret_hosts(secret, given.value.substr(std::min(at + 1, given.value.size())));
  }
  if (secret.hosts.empty())
    throw Error("a secret needs the hosts that may get it, as in GH_TOKEN@github.com");

  if (const auto old = std::ranges::find(policy.secrets, secret.name, &Secret::name);
      old != policy.secrets.end()) {
    std::vector<HostRule> hosts = old->hosts;
    hosts.insert(hosts.end(), secret.hosts.begin(), secret.hosts.end());
    if (!has_source(secret)) secret = *old;
    secret.hosts = std::move(hosts);
    policy.secrets.erase(old);
  }
  if (!has_source(secret)) secret.variable = secret.name;
  if (!secret.variable.empty()) secret.value = environment_variable(secret.variable.c_str()).value_or("");
  if (policy.secrets.size() == kMostSecrets)
    throw Error(fmt::format("there are more than the limit of {} secrets", kMostSecrets));
  policy.secrets.push_back(std::move(secret));
}

void refuse_exposed_secrets(const Policy& policy) {
  for (const Secret& secret : policy.secrets) {
    if (policy.env.contains(secret.name))
      throw Error(
          fmt::format("{0} is both a secret and a variable of the sandbox. Remove --env {0}", secret.name));
    const auto shows_it = [&](const Mount& mount) {
      return HostPath(real_path_so_far(secret.file)).is_within(mount.source);
    };
    if (!secret.file.empty() &&
        (is_within_reach(policy, secret.file) || std::ranges::any_of(policy.mounts, shows_it) ||
         is_within(real_path_so_far(secret.file), "/usr"))) {
      throw Error(
          fmt::format("the secret {} is in {}, which a sandbox can be shown. Move the file out of the "
                      "workspace, the mounts and /usr",
                      secret.name, quote(secret.file)));
    }
    for (const std::string& path : paths_named_by(secret.command)) {
      if (!is_within_reach(policy, path)) continue;
      throw Error(
          fmt::format("the command for the secret {} names {}, which sandboxed commands can change. "
                      "Move that out of the workspace and the writable mounts",
                      secret.name, quote(path)));
    }
  }
}

}  // namespace ironctl
