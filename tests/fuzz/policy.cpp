// A policy file and, after a line of %%, the seccomp profile that it may name as seccomp.json.
#include <unistd.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"
#include "jail.hpp"
#include "policy/resolve.hpp"
#include "policy/settings.hpp"
#include "target.hpp"

namespace ironctl::fuzz {
namespace {

const Jail kJail;

bool furnish_jail() {
  for (const char* path : {"/own/store/x", "/own/state/x", "/home/.ssh/key", "/work/project/file", "/proc/x"})
    kJail.put(path, "");
  check(::symlink("/own/store", kJail.outside("/work/store").c_str()), "make a link");
  check(::symlink("/home/.ssh", kJail.outside("/work/project/link").c_str()), "make a link");
  return ::setenv("HOME", "/home", 1) == 0;
}

std::optional<Policy> resolve(std::string_view text) {
  kJail.put("/work/policy.json", text);
  std::optional<Policy> policy;
  kJail.run([&] {
    policy = unless_refused([] {
      return resolve_policy({.file = "/work/policy.json", .distrust_current_dir = true},
                            {"/own/store", "/own/state", "/own/cache", "/own/config"});
    });
  });
  return policy;
}

std::string shown(const Policy& policy) {
  std::string text = policy.seccomp.json;
  for (const Setting& setting : all_settings()) text += "\n" + join(setting.show(policy), " ");
  return text;
}

void check_mount(const std::string& source, const std::string& destination) {
  require(real_path(kJail.outside(source)) + (source == "/" ? "/" : "") == kJail.outside(source),
          "a source has no symlink in it", source);
  for (const char* directory : {"/own/store", "/own/state", "/proc"})
    require(!is_within(source, directory), "ironctl's and the kernel's directories are never mounted",
            source);
  require(destination == absolute_path(destination, "/") && destination != "/" &&
              !is_within(destination, "/proc"),
          "a destination is clean, and not the sandbox's own", destination);
}

void check_bounds(const Policy& policy) {
  require(policy.memory >= 32 * kMiB && policy.cpus > 0 && policy.cpus <= 1024 && policy.pids >= 2 &&
              policy.tmp_size > 0 && policy.max_output >= 2 &&
              (!policy.timeout || policy.timeout->count() > 0),
          "no limit is switched off", shown(policy));
  require(!policy.seccomp.json.empty(), "there is a seccomp profile");
  require(policy.network != Network::kDeny || policy.allow_hosts.empty(), "deny allows no host");
  require(!contains(shown(policy), {"\0", 1}), "no value holds a NUL", shown(policy));
  for (const auto& [name, value] : policy.env)
    require(!name.empty() && !contains(name, "=") && !contains(value, {"\0", 1}), "variables are sound",
            name);
  if (!policy.workspace.empty()) check_mount(policy.workspace, policy.workspace.str());
  for (const Mount& mount : policy.mounts) check_mount(mount.source, mount.destination.str());
  for (const std::string& pattern : policy.deny_paths)
    require(pattern.starts_with('/'), "deny paths are absolute", pattern);
}

void check_shown_values(const Policy& policy) {
  for (const Setting& setting : all_settings()) {
    // Its values are kept secret.
    if (setting.key == "env") continue;
    const std::vector<std::string> values = setting.show(policy);
    const auto again = unless_refused([&] {
      Policy copy;
      for (const std::string& value : values) assign(copy, {std::string(setting.key), value, "shown", "/"});
      return setting.show(copy);
    });
    require(again == values, "what `policy show` prints can be given back", join(values, "\n"));
  }
}

// With a BOM and CRLF.
std::string as_saved_on_windows(std::string_view text) {
  std::string saved = "\xef\xbb\xbf";
  for (const char letter : text) saved.append(letter == '\n' ? "\r" : "").push_back(letter);
  return saved;
}

}  // namespace

void test(std::string_view input) {
  [[maybe_unused]] static const bool kFurnished = furnish_jail();
  const std::string_view text = take_until(input, "\n%%\n");
  kJail.put("/work/seccomp.json", input);
  const auto policy = resolve(text);
  if (!policy) return;
  check_bounds(*policy);
  check_shown_values(*policy);
  if (decode_text_file(text) != text) return;
  const auto saved = resolve(as_saved_on_windows(text));
  require(saved && shown(*saved) == shown(*policy), "a BOM and CRLF change nothing");
}

}  // namespace ironctl::fuzz
