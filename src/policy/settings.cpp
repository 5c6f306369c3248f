#include "policy/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using Kind = Setting::Kind;
using Value = const std::string&;

constexpr uint64_t kTiB = 1024 * kGiB;

const std::string& non_empty(Value value) {
  if (value.empty()) throw Error("the value is empty");
  return value;
}

// The position of the value among the choices.
size_t choose(Value value, const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), to_lower(trim(value)));
  if (found != choices.end()) return found - choices.begin();
  throw Error(
      fmt::format("{} is not one of: {}.{}", quote(value), join(choices, ", "), suggestion(value, choices)));
}

void set_timeout(Policy& policy, Value value) {
  constexpr double kWeek = 7 * 24 * 3600;
  policy.timeout = std::chrono::milliseconds(std::llround(parse_number(value, 0.001, kWeek) * 1000));
}

void add_variable(Policy& policy, Value value) {
  const size_t equals = value.find('=');
  const std::string name = value.substr(0, equals);
  if (name.empty() || contains(name, " ") || printable(name) != name) {
    throw Error(fmt::format("{} is not a variable's name. Give NAME or NAME=VALUE", quote(name)));
  }
  if (equals != std::string::npos) {
    policy.env[name] = value.substr(equals + 1);
  } else if (const char* inherited = std::getenv(name.c_str())) {
    policy.env[name] = inherited;
  }
}

constexpr std::array kSettings{
    Setting{"image", "--image", Kind::kText, "NAME",
            "Image to run in: builtin, host, or one in the store (builtin)",
            [](Policy& policy, Value value) { policy.image = non_empty(value); }},
    Setting{"pull", "--pull", Kind::kText, "never|missing",
            "Whether to pull an image that is not in the store (never)",
            [](Policy& policy, Value value) {
              policy.pull_missing = choose(value, {"never", "missing"}) == 1;
            }},
    Setting{"plain_http", "--plain-http", Kind::kSwitch, "", "Pull without TLS",
            [](Policy& policy, Value value) { policy.plain_http = value == "true"; }},
    Setting{"timeout", "--timeout", Kind::kNumber, "SECONDS", "Time limit (none for exec; 30 for MCP calls)",
            set_timeout},
    Setting{"memory", "--memory", Kind::kSize, "SIZE", "Memory limit, /tmp and gVisor itself included (512m)",
            [](Policy& policy, Value value) { policy.memory = parse_size(value, 32 * kMiB, 16 * kTiB); }},
    Setting{"cpus", "--cpus", Kind::kNumber, "N", "CPU limit, in cores (1)",
            [](Policy& policy, Value value) { policy.cpus = parse_number(value, 0.01, 1024); }},
    Setting{"pids", "--pids", Kind::kNumber, "N", "Limit on processes and threads (256)",
            [](Policy& policy, Value value) { policy.pids = parse_integer(value, 2, 65536); }},
    Setting{"tmp_size", "--tmp-size", Kind::kSize, "SIZE", "Size of /tmp, and of /dev/shm (64m)",
            [](Policy& policy, Value value) { policy.tmp_size = parse_size(value, 4 * kKiB, 16 * kTiB); }},
    Setting{"require_cgroups", "--require-cgroups", Kind::kSwitch, "",
            "Refuse to run unless cgroups enforce the limits",
            [](Policy& policy, Value value) { policy.require_cgroups = value == "true"; }},
    Setting{"max_output", "--max-output", Kind::kSize, "BYTES", "Output kept per stream in a result (16k)",
            [](Policy& policy, Value value) { policy.max_output = parse_size(value, 2, 64 * kMiB); }},
    Setting{"seccomp", "--seccomp", Kind::kText, "FILE", "Seccomp profile in OCI's JSON form (default)",
            [](Policy& policy, Value value) { policy.seccomp = load_seccomp_profile(non_empty(value)); }},
    Setting{"env", "--env", Kind::kList, "NAME[=VALUE]", "Set a variable, or pass one on from the host",
            add_variable},
    Setting{"user", "--user", Kind::kNumber, "UID", "User id in the sandbox; never has capabilities (65532)",
            [](Policy& policy, Value value) { policy.user = parse_integer(value, 0, 65533); }},
    Setting{"runsc", "--runsc", Kind::kText, "PATH", "gVisor's runtime (IRONCTL_RUNSC, then PATH)",
            [](Policy& policy, Value value) { policy.runsc = non_empty(value); }},
};

}  // namespace

std::span<const Setting> all_settings() {
  return kSettings;
}

const Setting& find_setting(std::string_view key) {
  std::vector<std::string> keys;
  for (const Setting& setting : kSettings) {
    if (setting.key == key) return setting;
    keys.emplace_back(setting.key);
  }
  throw Error(fmt::format("unknown key {}.{}", quote(key), suggestion(key, keys)));
}

}  // namespace ironctl
