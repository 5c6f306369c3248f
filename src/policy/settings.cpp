#include "policy/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "policy/presets.hpp"

namespace ironctl {
namespace {

using Kind = Setting::Kind;
using Given = const Assignment&;
using Texts = std::vector<std::string>;

constexpr uint64_t kTiB = 1024 * kGiB;
constexpr uint64_t kSecondsInWeek = 7 * 24 * 3600;
constexpr std::array<std::string_view, 3> kModes{"ro", "rw", "copy"};
constexpr std::array<std::string_view, 3> kNetworks{"deny", "restricted", "allow"};
constexpr std::array<std::string_view, 3> kPtraces{"off", "debug", "trace"};
constexpr std::array<std::string_view, 2> kPulls{"never", "missing"};
constexpr std::array<std::string_view, 2> kTruths{"false", "true"};

const std::string& non_empty(Given given) {
  if (given.value.empty()) throw Error("the value is empty");
  return given.value;
}

std::string path_in(Given given) {
  return typed_path(non_empty(given), given.directory);
}

// The position of the value among the choices.
size_t choose(Given given, std::span<const std::string_view> choices) {
  const auto found = std::find(choices.begin(), choices.end(), to_lower(trim(given.value)));
  if (found != choices.end()) return found - choices.begin();
  const Texts names(choices.begin(), choices.end());
  throw Error(fmt::format("{} is not one of: {}.{}", quote(given.value), join(names, ", "),
                          suggestion(given.value, names)));
}

Texts one(const auto& value) {
  std::string text = fmt::format("{}", value);
  return text.empty() ? Texts() : Texts{text};
}

Texts each(const auto& items, const auto& show) {
  Texts texts;
  std::transform(items.begin(), items.end(), std::back_inserter(texts), show);
  return texts;
}

template <bool Policy::*Member>
constexpr Setting switch_setting(std::string_view key, std::string_view flag, std::string_view help) {
  return {key,
          flag,
          Kind::kSwitch,
          "",
          help,
          [](Policy& policy, Given given) { policy.*Member = choose(given, kTruths) == 1; },
          [](const Policy& policy) { return one(policy.*Member); }};
}

template <uint64_t Policy::*Member, uint64_t Least, uint64_t Most>
constexpr Setting size_setting(std::string_view key, std::string_view flag, std::string_view help) {
  return {key,
          flag,
          Kind::kSize,
          "SIZE",
          help,
          [](Policy& policy, Given given) { policy.*Member = parse_size(given.value, Least, Most); },
          [](const Policy& policy) { return one(format_size(policy.*Member)); }};
}

void set_timeout(Policy& policy, Given given) {
  policy.timeout =
      std::chrono::milliseconds(std::llround(parse_number(given.value, 0.001, kSecondsInWeek) * 1000));
}

void add_variable(Policy& policy, Given given) {
  const size_t equals = given.value.find('=');
  const std::string name = given.value.substr(0, equals);
  if (name.empty() || contains(name, " ") || printable(name) != name) {
    throw Error(fmt::format("{} is not a variable's name. Give NAME or NAME=VALUE", quote(name)));
  }
  if (equals != std::string::npos) {
    policy.env[name] = given.value.substr(equals + 1);
  } else if (const char* inherited = std::getenv(name.c_str())) {
    policy.env[name] = inherited;
  }
}

void add_mount(Policy& policy, Given given) {
  Texts parts = split(given.value, ':');
  const bool whole = join(parts, ":") == given.value;
  const std::string mode = parts.size() > 1 ? to_lower(parts.back()) : "";
  if (mode == "ro" || mode == "rw") parts.pop_back();
  if (!whole || parts.empty() || parts.size() > 2 || (parts.size() == 2 && !parts[1].starts_with('/'))) {
    throw Error(fmt::format("{} is not SRC[:DST][:ro|rw] with an absolute DST", quote(given.value)));
  }
  const HostPath source(typed_path(parts[0], given.directory));
  policy.mounts.push_back(
      {source, parts.size() == 2 ? GuestPath(parts[1]) : same_in_guest(source), mode == "rw"});
}

void add_deny_path(Policy& policy, Given given) {
  const std::string& pattern = non_empty(given);
  if (pattern.starts_with('!'))
    throw Error(fmt::format("{} would be an exception, and deny paths have none", quote(pattern)));
  // A relative one waits for the workspace.
  policy.deny_paths.push_back(pattern.starts_with('~') ? typed_path(pattern, "/") : pattern);
}

// One number stands for both.
std::pair<uint16_t, uint16_t> two_ports(Given given, std::string_view form) {
  const Texts ports = split(given.value, ':');
  if (ports.empty() || ports.size() > 2 || join(ports, ":") != given.value)
    throw Error(fmt::format("{} is not {}", quote(given.value), form));
  return {parse_integer(ports.front(), 1, 65535), parse_integer(ports.back(), 1, 65535)};
}

void add_published(Policy& policy, Given given) {
  const auto [host, guest] = two_ports(given, "HOSTPORT:PORT");
  policy.published.push_back({host, guest});
}

void add_forwarded(Policy& policy, Given given) {
  const auto [guest, host] = two_ports(given, "PORT[:HOSTPORT]");
  if (guest == 61080 || guest == 61081)
    throw Error(
        fmt::format("the sandbox's port {} is ironctl's own. Give another, as in 6000:{}", guest, host));
  for (const PortPair& other : policy.forwarded) {
    if (other.guest != guest) continue;
    if (other.host == host) return;
    throw Error(fmt::format("the sandbox's port {} is forwarded twice. Remove one", guest));
  }
  policy.forwarded.push_back({host, guest});
}

void add_presets(Policy& policy, Given given) {
  for (const std::string& name : split(to_lower(non_empty(given)), ',')) {
    std::ignore = preset_hosts(std::string(trim(name)));
    policy.allow_presets.emplace_back(trim(name));
  }
}

constexpr std::array kSettings{
    Setting{"image", "--image", Kind::kText, "NAME",
            "Image to run in: builtin, host, or one in the store (builtin)",
            [](Policy& policy, Given given) { policy.image = non_empty(given); },
            [](const Policy& policy) { return one(policy.image); }},
    Setting{"pull", "--pull", Kind::kText, "never|missing",
            "Whether to pull an image that is not in the store (never)",
            [](Policy& policy, Given given) { policy.pull_missing = choose(given, kPulls) == 1; },
            [](const Policy& policy) { return one(kPulls.at(policy.pull_missing ? 1 : 0)); }},
    switch_setting<&Policy::plain_http>("plain_http", "--plain-http", "Pull without TLS"),
    Setting{"timeout", "--timeout", Kind::kNumber, "SECONDS",
            "Time limit (none for exec; 30 for MCP calls, or 600 for agents)", set_timeout,
            [](const Policy& policy) {
              return policy.timeout ? one(static_cast<double>(policy.timeout->count()) / 1000) : Texts();
            }},
    size_setting<&Policy::memory, 32 * kMiB, 16 * kTiB>(
        "memory", "--memory", "Memory limit, /tmp and gVisor itself included (512m)"),
    Setting{"cpus", "--cpus", Kind::kNumber, "N", "CPU limit, in cores (1)",
            [](Policy& policy, Given given) { policy.cpus = parse_number(given.value, 0.01, 1024); },
            [](const Policy& policy) { return one(policy.cpus); }},
    Setting{"pids", "--pids", Kind::kNumber, "N", "Limit on processes and threads (256)",
            [](Policy& policy, Given given) { policy.pids = parse_integer(given.value, 2, 65536); },
            [](const Policy& policy) { return one(policy.pids); }},
    size_setting<&Policy::tmp_size, 4 * kKiB, 16 * kTiB>("tmp_size", "--tmp-size",
                                                         "Size of /tmp, and of /dev/shm (64m)"),
    switch_setting<&Policy::writable_root>(
        "writable_root", "--writable-root",
        "Let the root take writes while the sandbox lasts, and give it sudo"),
    size_setting<&Policy::root_size, kMiB, 16 * kTiB>("root_size", "--root-size",
                                                      "Limit on those writes, which are kept in memory (4g)"),
    switch_setting<&Policy::require_cgroups>("require_cgroups", "--require-cgroups",
                                             "Refuse to run unless cgroups enforce the limits"),
    size_setting<&Policy::max_output, 2, 64 * kMiB>("max_output", "--max-output",
                                                    "Output kept per stream in a result (16k)"),
    Setting{"seccomp", "--seccomp", Kind::kText, "FILE",
            "Seccomp profile: default, marketplace, or a file in OCI's JSON form",
            [](Policy& policy, Given given) {
              policy.seccomp_source = is_bundled_seccomp_profile(given.value) ? given.value : path_in(given);
            },
            [](const Policy& policy) { return one(policy.seccomp_source); }},
    Setting{"ptrace", "--ptrace", Kind::kText, "off|debug|trace",
            "Let gdb (debug) or strace (trace) work on the sandbox's processes (off; debug for agents)",
            [](Policy& policy, Given given) { policy.ptrace = static_cast<Ptrace>(choose(given, kPtraces)); },
            [](const Policy& policy) { return one(kPtraces.at(static_cast<size_t>(policy.ptrace))); }},
    // Only the names are shown, as the values may be secrets.
    Setting{"env", "--env", Kind::kList, "NAME[=VALUE]", "Set a variable, or pass one on from the host",
            add_variable,
            [](const Policy& policy) {
              return each(policy.env, [](const auto& variable) { return variable.first; });
            }},
    Setting{"shell", "--shell", Kind::kText, "PROGRAM", "What runs a command string, such as bash (sh)",
            [](Policy& policy, Given given) { policy.shell = non_empty(given); },
            [](const Policy& policy) { return one(policy.shell); }},
    Setting{"user", "--user", Kind::kNumber, "UID", "User id in the sandbox; never has capabilities (65532)",
            [](Policy& policy, Given given) { policy.user = parse_integer(given.value, 0, 65533); },
            [](const Policy& policy) { return one(policy.user); }},
    Setting{"workspace", "--workspace", Kind::kText, "DIR", "The project, shown at its own path (none)",
            [](Policy& policy, Given given) { policy.workspace = HostPath(path_in(given)); },
            [](const Policy& policy) { return one(policy.workspace); }},
    Setting{"workspace_mode", "--workspace-mode", Kind::kText, "ro|rw|copy",
            "Whether commands change it, or a copy (ro)",
            [](Policy& policy, Given given) {
              policy.workspace_mode = static_cast<WorkspaceMode>(choose(given, kModes));
            },
            [](const Policy& policy) { return one(mode_name(policy.workspace_mode)); }},
    Setting{"mounts", "--mount", Kind::kList, "SRC[:DST][:ro|rw]", "Show another path of the host (ro)",
            add_mount,
            [](const Policy& policy) {
              return each(policy.mounts, [](const Mount& mount) {
                return fmt::format("{}:{}:{}", mount.source, mount.destination, mount.writable ? "rw" : "ro");
              });
            }},
    Setting{"deny_paths", "--deny-path", Kind::kList, "GLOB", "Hide what matches; relative to the workspace",
            add_deny_path, [](const Policy& policy) { return policy.deny_paths; }},
    // It takes a value, as what a flag mostly does is to turn it off.
    Setting{"toolchains", "--toolchains", Kind::kSwitch, "true|false",
            "Show your own toolchains read-only, in the image host (false; true for agents)",
            [](Policy& policy, Given given) { policy.toolchains = choose(given, kTruths) == 1; },
            [](const Policy& policy) { return one(policy.toolchains); }},
    switch_setting<&Policy::package_cache>("package_cache", "--package-cache",
                                           "Keep ~/.cache from one sandbox of this workspace to the next"),
    Setting{"checkpoints", "--checkpoints", Kind::kNumber, "N",
            "Checkpoints to keep of a writable workspace, for ironctl undo (0; 100 for agents)",
            [](Policy& policy, Given given) { policy.checkpoints = parse_integer(given.value, 0, 10'000); },
            [](const Policy& policy) { return one(policy.checkpoints); }},
    Setting{"checkpoint_interval", "--checkpoint-interval", Kind::kNumber, "SECONDS",
            "Time between checkpoints while one command runs (60)",
            [](Policy& policy, Given given) {
              policy.checkpoint_interval = std::chrono::milliseconds(
                  std::llround(parse_number(given.value, 0.1, kSecondsInWeek) * 1000));
            },
            [](const Policy& policy) {
              return one(static_cast<double>(policy.checkpoint_interval.count()) / 1000);
            }},
    Setting{
        "network", "--network", Kind::kText, "deny|restricted|allow", "What may be reached (deny)",
        [](Policy& policy, Given given) { policy.network = static_cast<Network>(choose(given, kNetworks)); },
        [](const Policy& policy) { return one(network_name(policy.network)); }},
    Setting{"allow_hosts", "--allow-host", Kind::kList, "HOST[:PORT]",
            "A name, *.name or address that may be reached",
            [](Policy& policy, Given given) { policy.allow_hosts.push_back(HostRule::parse(given.value)); },
            [](const Policy& policy) {
              return each(policy.allow_hosts, [](const HostRule& rule) { return rule.text(); });
            }},
    Setting{"allow_presets", "--allow-preset", Kind::kList, "NAME",
            "The hosts of npm, pypi, crates, go, maven, apt, github, and others", add_presets,
            [](const Policy& policy) { return policy.allow_presets; }},
    Setting{"allow_urls", "--allow-url", Kind::kList, "'METHOD URL'",
            "Allow a host only these methods and paths, as in 'GET https://host/a/**'",
            [](Policy& policy, Given given) { policy.allow_urls.push_back(UrlRule::parse(given.value)); },
            [](const Policy& policy) {
              return each(policy.allow_urls, [](const UrlRule& rule) { return rule.text(); });
            }},
    Setting{"secrets", "--secret", Kind::kList, "NAME@HOST[,HOST]",
            "Send the host's variable NAME to these hosts; the sandbox gets a placeholder", add_secret,
            [](const Policy& policy) {
              return each(policy.secrets, [](const Secret& secret) { return secret.text(); });
            }},
    Setting{"forward", "--forward", Kind::kList, "PORT[:HOSTPORT]",
            "Make a port of the host's loopback reachable on the sandbox's", add_forwarded,
            [](const Policy& policy) {
              return each(policy.forwarded,
                          [](const PortPair& port) { return fmt::format("{}:{}", port.guest, port.host); });
            }},
    switch_setting<&Policy::ssh_agent>("ssh_agent", "--ssh-agent",
                                       "Let commands sign with the keys of your SSH agent"),
    Setting{"publish", "--publish", Kind::kList, "HOSTPORT:PORT",
            "Make a port of the sandbox reachable on the host's loopback", add_published,
            [](const Policy& policy) {
              return each(policy.published,
                          [](const PortPair& port) { return fmt::format("{}:{}", port.host, port.guest); });
            }},
    switch_setting<&Policy::shared>("shared", "--shared",
                                    "Run all calls with this workspace and policy in one lasting sandbox"),
    Setting{"shared_idle", "--shared-idle", Kind::kNumber, "SECONDS",
            "When a shared sandbox that gets no call ends (1800)",
            [](Policy& policy, Given given) {
              policy.shared_idle = std::chrono::seconds(parse_integer(given.value, 1, kSecondsInWeek));
            },
            [](const Policy& policy) { return one(policy.shared_idle.count() / 1000); }},
    Setting{"runsc", "--runsc", Kind::kText, "PATH", "gVisor's runtime (IRONCTL_RUNSC, then PATH)",
            [](Policy& policy, Given given) {
              policy.runsc = contains(given.value, "/") ? path_in(given) : non_empty(given);
            },
            [](const Policy& policy) { return one(policy.runsc); }},
};

}  // namespace

bool Policy::writes_to_host() const {
  return (!workspace.empty() && workspace_mode != WorkspaceMode::kReadOnly) || package_cache ||
         !home.empty() ||
         std::any_of(mounts.begin(), mounts.end(), [](const Mount& mount) { return mount.writable; });
}

std::span<const Setting> all_settings() {
  return kSettings;
}

const Setting* find_setting(std::string_view key) {
  const auto* found = std::find_if(kSettings.begin(), kSettings.end(),
                                   [&](const Setting& setting) { return setting.key == key; });
  return found == kSettings.end() ? nullptr : found;
}

void assign(Policy& policy, const Assignment& assignment) {
  const Setting& setting = *find_setting(assignment.key);
  std::vector<std::string>& origins = policy.origins[assignment.key];
  try {
    if (contains(assignment.value, {"\0", 1})) throw Error("the value contains a NUL byte");
    if (origins.size() >= kMostListed)
      throw Error(fmt::format("there are more than the limit of {} entries", kMostListed));
    setting.apply(policy, assignment);
  } catch (const Error& error) {
    throw error.within(assignment.origin.starts_with("--") ? assignment.origin
                                                           : assignment.origin + ": " + assignment.key);
  }
  if (setting.kind != Kind::kList) origins.clear();
  origins.push_back(assignment.origin);
}

std::string_view mode_name(WorkspaceMode mode) {
  return kModes.at(static_cast<size_t>(mode));
}

std::string_view network_name(Network network) {
  return kNetworks.at(static_cast<size_t>(network));
}

}  // namespace ironctl
