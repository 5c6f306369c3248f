#include "workspace/git_config.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "policy/search_path.hpp"
#include "workspace/file_version.hpp"
#include "workspace/host_git.hpp"

namespace ironctl {
namespace {

// "*" stands for a subsection.
constexpr std::string_view kHarmlessWithAnyValue =
    " branch.*.merge branch.*.rebase branch.*.description remote.*.tagopt remote.*.gh-resolved "
    "submodule.active submodule.*.active user.name user.email init.defaultbranch pull.rebase pull.ff "
    "push.autosetupremote gc.auto core.autocrlf core.eol core.filemode rerere.enabled ";

// Each takes a run of git.
constexpr size_t kMostChangedValues = 200;

// A push to a local repository runs its hooks, so it must be one that no command can write.
bool is_harmless_url(const Policy& policy, std::string url) {
  if (url.empty() || url.find_first_of("%~") == 0 || contains(url, "::") || contains(url, "://-") ||
      contains(url, "@-") || url.starts_with('-'))
    return false;
  for (const char* scheme : {"https://", "http://", "ssh://", "git://"}) {
    if (url.starts_with(scheme)) return true;
  }
  if (url.starts_with("file:///")) url.erase(0, url.find("///") + 2);
  if (contains(url, "://") || contains(url, "%")) return false;
  // As in git@host:path.
  if (url.find(':') < url.find('/')) return true;
  const std::string path = url.starts_with('/') ? url : fmt::format("{}/{}", policy.workspace, url);
  const std::string clean = absolute_path(path, "/");
  return !is_within(clean, "/proc") && !is_within(clean, "/dev") && !is_within_reach(policy, clean) &&
         exists(path) && real_path(path) == real_path_so_far(clean);
}

GitSettings read_settings(const HostGit& git, const std::string& text, const std::string& scratch) {
  write_file(scratch, text);
  GitSettings settings;
  for (const std::string& setting :
       git.ask({"-C", "/", "config", "--file", scratch, "--no-includes", "--null", "--list"})) {
    auto [key, value] = key_and_value(setting);
    settings[key].push_back(contains(setting, "\n") ? std::move(value) : "true");
  }
  return settings;
}

// The new values of each key that differs. One that is gone has none.
GitSettings changed_settings(const GitSettings& old, GitSettings now) {
  for (const auto& [key, values] : old) now.try_emplace(key);
  std::erase_if(now, [&](const auto& setting) {
    return old.contains(setting.first) && old.at(setting.first) == setting.second;
  });
  return now;
}

// In the `file` that `settings` were read from, and in those.
void set_values(const HostGit& git, const std::string& file, GitSettings& settings, const std::string& key,
                const std::vector<std::string>& values) {
  if (settings.erase(key) > 0)
    std::ignore = git.ask({"-C", "/", "config", "--file", file, "--unset-all", "--", key});
  for (const std::string& value : values) {
    std::ignore = git.ask({"-C", "/", "config", "--file", file, "--add", "--", key, value});
    settings[key].push_back(value);
  }
}

// Keeps git, on either side, from writing the config meanwhile.
class ConfigLock {
 public:
  explicit ConfigLock(const HostPath& config)
      : directory_(open_without_links(config.parent())), name_(config.name() + ".lock") {
    for (int attempts = 40; ::mknodat(directory_.get(), name_.c_str(), S_IFREG | 0600, 0) < 0; --attempts) {
      if (errno != EEXIST || attempts == 0) throw os_error(errno, "create", name_);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  ConfigLock(const ConfigLock&) = delete;
  ConfigLock& operator=(const ConfigLock&) = delete;
  ~ConfigLock() { ::unlinkat(directory_.get(), name_.c_str(), 0); }

 private:
  Fd directory_;
  std::string name_;
};

}  // namespace

bool is_harmless_change(const Policy& policy, const GitSettings& settings, const std::string& key,
                        const std::vector<std::string>& values) {
  const size_t first = key.find('.');
  const size_t last = key.rfind('.');
  const std::string kind = first == last ? key : key.substr(0, first) + ".*" + key.substr(last);
  const auto all = [&](const auto& test) { return std::ranges::all_of(values, test); };
  if (printable(key) != key || !all([](const std::string& value) { return printable(value) == value; }))
    return false;
  const auto is_url = [&](const std::string& url) { return is_harmless_url(policy, url); };
  if (kind == "submodule.*.url") return all(is_url);
  // A remote that is there stays as it is. Without it, git would take its name for a path.
  if (kind == "remote.*.url") return !settings.contains(key) && all(is_url);
  if (kind == "remote.*.fetch") {
    const bool is_there = settings.contains(key.substr(0, last) + ".url");
    return is_there && !values.empty() &&
           all([](const std::string& refspec) { return contains(refspec, ":refs/remotes/"); });
  }
  if (kind == "branch.*.remote" || kind == "branch.*.pushremote")
    return all([&](const std::string& remote) {
      return remote == "." || settings.contains("remote." + remote + ".url");
    });
  return contains(kHarmlessWithAnyValue, " " + kind + " ");
}

std::vector<std::string> pass_harmless_changes(const Policy& policy, const HostPath& config,
                                               const std::string& before, const std::string& after,
                                               const std::string& scratch) {
  const HostGit git = HostGit::out_of_reach(policy);
  const GitSettings old = read_settings(git, before, scratch);
  const GitSettings wanted = changed_settings(old, read_settings(git, after, scratch));
  if (old.empty() && wanted.empty()) throw Error("the host has no git to read it with");
  if (wanted.empty()) return {};

  const ConfigLock lock(config);
  const std::string text = read_file_version(config).content;
  GitSettings settings = read_settings(git, text, scratch);
  std::vector<std::string> keys;
  for (const auto& [key, values] : wanted) keys.push_back(key);
  // The others may name a new remote.
  std::stable_partition(keys.begin(), keys.end(),
                        [](const std::string& key) { return key.ends_with(".url"); });
  size_t count = 0;
  std::erase_if(keys, [&](const std::string& key) {
    const std::vector<std::string>& values = wanted.at(key);
    if (settings.contains(key) ? settings.at(key) == values : values.empty()) return true;
    if ((count += values.size() + 1) > kMostChangedValues ||
        !is_harmless_change(policy, settings, key, values))
      return false;
    set_values(git, scratch, settings, key, values);
    return true;
  });
  // Not by way of the lock, as git would: a command can write that.
  if (const std::string merged = read_file(scratch); merged != text) overwrite_in_place(config, merged);
  return keys;
}

bool merge_git_config(const HostPath& config, const std::string& before, const std::string& after,
                      const std::string& scratch) {
  const HostGit git = HostGit::of_system();
  const GitSettings old = read_settings(git, before, scratch);
  const GitSettings wanted = changed_settings(old, read_settings(git, after, scratch));
  if (wanted.empty() || wanted.size() > kMostChangedValues) return false;
  const ConfigLock lock(config);
  GitSettings settings = read_settings(git, read_file_version(config).content, scratch);
  const GitSettings since = changed_settings(old, settings);
  for (const auto& [key, values] : wanted) {
    if (!since.contains(key)) {
      set_values(git, scratch, settings, key, values);
    } else if (since.at(key) != values) {
      return false;
    }
  }
  overwrite_in_place(config, read_file(scratch));
  return true;
}

}  // namespace ironctl
