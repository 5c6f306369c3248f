#include "scan/readings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "scan/input/documents.hpp"

namespace ironctl::scan {
namespace {

constexpr std::array kPodmanDefaults{"CHOWN",   "DAC_OVERRIDE",     "FOWNER",    "FSETID",
                                     "KILL",    "NET_BIND_SERVICE", "SETFCAP",   "SETGID",
                                     "SETPCAP", "SETUID",           "SYS_CHROOT"};

constexpr std::array kSocketNames{"docker.sock",      "containerd.sock", "crio.sock",    "podman.sock",
                                  "cri-dockerd.sock", "dockershim.sock", "docker_engine"};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool names_socket(std::string_view path) {
  const std::string lower = to_lower(path);
  return std::any_of(kSocketNames.begin(), kSocketNames.end(),
                     [&](const char* name) { return contains(lower, name); });
}

bool holds_socket(std::string_view source) {
  if (!source.starts_with('/')) return false;
  const std::string clean = absolute_path(source, "/");
  if (clean == "/" || clean == "/var") return true;
  std::string_view rest = clean;
  if (rest.starts_with("/var/")) rest.remove_prefix(4);
  if (!rest.starts_with("/run")) return false;
  rest.remove_prefix(4);
  if (rest.starts_with("/user/")) {
    rest.remove_prefix(6);
    if (rest.ends_with("/podman")) rest.remove_suffix(7);
    return is_number(rest);
  }
  return is_one_of(rest, {"", "/containerd", "/crio", "/podman", "/docker", "/docker/containerd", "/k3s",
                          "/k3s/containerd", "/user"});
}

// Whether some value of the variables in it would make it a directory with a socket.
bool could_hold_socket(std::string_view source) {
  const std::string last = split(source, '/').back();
  return is_unresolved(last) || is_number(last) ||
         is_one_of(last, {".", "..", "var", "run", "containerd", "crio", "podman", "docker", "k3s", "user"});
}

std::string show_path(std::string_view path) {
  std::string shown;
  for (const char c : path.substr(0, 256)) shown += c == kUnresolved ? "${?}" : std::string(1, c);
  return quote(shown);
}

bool is_unseen_mode(const Node& mode) {
  return is_unresolved(mode.text()) || mode.value.starts_with("container:") ||
         mode.value.starts_with("task:");
}

Answer inline_profile_filters(std::string_view text) {
  try {
    return answer(profile_filters(*read_json(text, "the profile")));
  } catch (const Error& error) {
    log(LogLevel::kInfo, "the seccomp profile is unknown", error);
    return Answer::kUnknown;
  }
}

}  // namespace

Fact<User> read_user(const Node& user) {
  if (user.text().empty()) return {User::kRoot, "no user is set", user.place};
  std::string_view name = trim(std::string_view(user.value).substr(0, user.value.find(':')));
  if (is_unresolved(name)) return {User::kUnknown, user.describe(), user.place};
  if (name.size() > 1 && (name[0] == '+' || name[0] == '-') && is_number(name.substr(1)))
    name.remove_prefix(1);
  if (name == "root" || name.find_first_not_of('0') == std::string_view::npos)
    return {User::kRoot, user.describe(), user.place};
  return {User::kNonRoot, user.describe() + (is_number(name) ? "" : ", a name taken on trust"), user.place};
}

Fact<User> read_stated_user(const Node& user) {
  if (user.text().empty()) return {User::kUnknown, "no user is set, so the image decides", user.place};
  return read_user(user);
}

Fact<User> read_user_id(const Node& uid) {
  constexpr size_t kMostDigits = 19;
  if (!uid.opaque && (!is_number(uid.text()) || uid.value.size() > kMostDigits))
    throw uid.place.error(fmt::format("runAsUser must be a number, not {}", quote(uid.value)));
  return read_user(uid);
}

Fact<Answer> read_flag(const Node& flag, std::string_view name) {
  if (!flag) return {Answer::kUnknown, fmt::format("{} is not set", name)};
  const std::optional<bool> value = flag.boolean();
  if (!value) return {Answer::kUnknown, flag.describe(), flag.place};
  return {answer(*value), fmt::format("{} is {}", name, *value), flag.place};
}

Fact<Answer> read_switch(const Node& flag) {
  return flag ? read_flag(flag, flag.name) : Fact<Answer>{Answer::kNo};
}

std::set<std::string> capability_names(const Node& list) {
  std::set<std::string> names;
  for (const NodePtr& entry : list.list()) {
    std::string name(trim(entry->text()));
    for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (!name.empty() && !is_unresolved(name)) names.insert(name.starts_with("CAP_") ? name.substr(4) : name);
  }
  return names;
}

void read_capabilities(const Node& dropped, const Node& added, Posture& posture) {
  bool all = false;
  for (const NodePtr& entry : dropped.list()) all = to_lower(entry->text()) == "all" || all;
  posture.named_capabilities = capability_names(added);
  posture.capabilities = {all ? Baseline::kAllDropped : Baseline::kDefaults, all ? "" : "ALL is not dropped",
                          added.items.empty() ? dropped.place : added.place};
  for (const NodePtr& entry : dropped.list()) {
    if (entry->opaque && !all) posture.capabilities = {Baseline::kUnknown, entry->describe(), entry->place};
  }
  for (const NodePtr& entry : added.list()) {
    if (is_unresolved(entry->value))
      posture.capabilities = {Baseline::kUnknown, entry->describe(), entry->place};
  }
}

bool is_docker_default(const std::string& capability) {
  return docker_defaults().contains(capability);
}

std::set<std::string> docker_defaults() {
  std::set<std::string> names{"AUDIT_WRITE", "MKNOD", "NET_RAW"};
  names.insert(kPodmanDefaults.begin(), kPodmanDefaults.end());
  return names;
}

bool has_podman_defaults(const std::set<std::string>& capabilities) {
  return std::all_of(kPodmanDefaults.begin(), kPodmanDefaults.end(),
                     [&](const char* name) { return capabilities.contains(name); });
}

bool profile_filters(const Node& profile) {
  const auto denies = [](const Node& action) {
    return !is_one_of(action.text(), {"", "SCMP_ACT_ALLOW", "SCMP_ACT_LOG"});
  };
  const std::vector<NodePtr>& rules = profile["syscalls"].list();
  return denies(profile["defaultAction"]) ||
         std::any_of(rules.begin(), rules.end(), [&](const NodePtr& rule) {
           return denies((*rule)["action"]) && (!(*rule)["names"].list().empty() || (*rule)["name"]);
         });
}

Fact<Answer> read_security_options(const Node& options) {
  Fact<Answer> fact{Answer::kYes, "the engine's default profile"};
  std::optional<Fact<Answer>> unknown_key;
  for (const NodePtr& option : options.list()) {
    const std::string_view text = option->text();
    const size_t split_at = text.find_first_of("=:");
    const std::string_view key = trim(text.substr(0, split_at));
    if (is_unresolved(key)) unknown_key = {Answer::kUnknown, option->describe(), option->place};
    if (key != "seccomp" || split_at == std::string_view::npos) continue;
    const std::string_view value = trim(text.substr(split_at + 1));
    fact = {answer(to_lower(value) != "unconfined"), option->describe(), option->place};
    if (is_unresolved(value)) {
      fact.value = Answer::kUnknown;
    } else if (value.starts_with('{')) {
      fact.value = inline_profile_filters(value);
      fact.evidence = std::array{"the inline profile cannot be read", "the inline profile denies nothing",
                                 "an inline profile"}
                          .at(static_cast<size_t>(fact.value));
    }
  }
  return unknown_key.value_or(fact);
}

Reach reach_of(std::string_view mode) {
  return mode == "host" ? Reach::kHost : mode == "none" ? Reach::kNone : Reach::kOther;
}

void set_network(Posture& posture, const Fact<Reach>& network) {
  posture.network = network;
  posture.host_network = {
      network.value == Reach::kUnknown ? Answer::kUnknown : answer(network.value == Reach::kHost),
      network.evidence, network.place};
}

Fact<Reach> read_network_mode(const Node& mode) {
  if (mode.text().empty()) return {Reach::kOther, "no mode is set, which gives a bridge"};
  return {is_unseen_mode(mode) ? Reach::kUnknown : reach_of(to_lower(mode.value)), mode.describe(),
          mode.place};
}

Fact<Answer> read_host_mode(const Node& mode) {
  if (mode.text().empty()) return {Answer::kNo};
  return {is_unseen_mode(mode) ? Answer::kUnknown : answer(to_lower(mode.value) == "host"), mode.describe(),
          mode.place};
}

void apply_managed_platform(Posture& posture, std::string_view platform) {
  // A fact with no place is one on which the input is silent.
  if (!posture.seccomp.place.file) posture.seccomp = {Answer::kYes, fmt::format("by {}", platform)};
  if (!posture.host_network.place.file)
    set_network(posture, {Reach::kOther, fmt::format("{} always gives a network", platform)});
  if (!posture.host_pid.place.file || posture.origin.pod.host_fields_absent) posture.host_pid = {Answer::kNo};
  for (Fact<Answer>* fact : {&posture.host_ipc, &posture.socket_exposed, &posture.privileged}) {
    if (!fact->place.file) *fact = {Answer::kNo};
  }
}

void relocate(Posture& posture, const Place& place) {
  for (Place* each : {&posture.place, &posture.user.place, &posture.privileged.place,
                      &posture.capabilities.place, &posture.seccomp.place, &posture.network.place,
                      &posture.read_only.place, &posture.socket_exposed.place, &posture.host_pid.place,
                      &posture.host_ipc.place, &posture.host_network.place})
    *each = place;
}

HostMount split_mount(const Node& entry) {
  const std::string& text = entry.text();
  const bool drive =
      text.size() > 1 && text[1] == ':' && std::isalpha(static_cast<unsigned char>(text[0])) != 0;
  const size_t colon = text.find(':', drive ? 2 : 0);
  // A lone variable may stand for both halves.
  if (colon == std::string::npos) return {is_unresolved(text) ? text : "", text, entry.place};
  const std::string rest = text.substr(colon + 1);
  return {text.substr(0, colon), rest.substr(0, rest.find(':')), entry.place};
}

Answer exposes_socket(const HostMount& mount) {
  if (mount.source.empty()) return Answer::kNo;
  if (names_socket(mount.source) || names_socket(mount.target)) return Answer::kYes;
  if (is_unresolved(mount.source)) return could_hold_socket(mount.source) ? Answer::kUnknown : Answer::kNo;
  return answer(holds_socket(mount.source));
}

std::string socket_name_pattern() {
  std::string pattern;
  for (const char c : join({kSocketNames.begin(), kSocketNames.end()}, "|"))
    pattern += c == '.' ? "[.]" : std::string(1, c);
  return pattern;
}

std::string socket_directory_pattern() {
  return fmt::format(
      "^({0}var)?({0}run({0}(crio|podman|containerd|(docker|k3s)({0}containerd)?|user({0}[0-9]+({0}podman)?)?"
      "))?)?(/[.]?)*$",
      "/([.]?/)*");
}

void add_exposure(Posture& posture, const Fact<Answer>& exposure) {
  const Answer before = posture.socket_exposed.value;
  if (exposure.value != Answer::kNo && before != Answer::kYes && before != exposure.value)
    posture.socket_exposed = exposure;
}

bool add_mount(Posture& posture, const HostMount& mount) {
  const Answer exposed = exposes_socket(mount);
  if (exposed == Answer::kNo) {
    if (mount.source == "/etc" || is_within(mount.source, "/dev") || mount.source == "/proc" ||
        mount.source == "/sys" || mount.source == "/root" || mount.source == "/home")
      posture.notes.push_back(
          fmt::format("The host's {} is mounted, which is not scored.", show_path(mount.source)));
    return true;
  }
  add_exposure(posture,
               {exposed, fmt::format("{} is mounted at {}", show_path(mount.source), show_path(mount.target)),
                mount.place});
  posture.origin.bad_mounts.push_back(mount.target);
  return false;
}

std::string_view hardened_runtime(std::string_view runtime) {
  const std::string name = to_lower(runtime);
  if (contains(name, "runsc") || contains(name, "gvisor")) return "gVisor";
  if (contains(name, "firecracker")) return "Firecracker";
  return contains(name, "kata") ? "Kata" : "";
}

void note_capabilities(Posture& posture) {
  for (const char* name : {"SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "SYS_PTRACE", "DAC_READ_SEARCH", "BPF"}) {
    if (posture.named_capabilities.contains(name))
      posture.notes.push_back(fmt::format(
          "{} is a known way out of a container, though it scores like any other capability.", name));
  }
}

void note_missing_limits(Posture& posture, bool memory, bool cpu, bool pids) {
  std::vector<std::string> missing;
  if (!memory) missing.emplace_back("memory");
  if (!cpu) missing.emplace_back("CPU");
  if (!pids) missing.emplace_back("processes");
  if (!missing.empty())
    posture.notes.push_back(
        fmt::format("No limit is set on: {}. The workload can starve its host.", join(missing, ", ")));
}

void note_devices(Posture& posture, const Node& devices) {
  std::vector<std::string> names;
  for (const NodePtr& device : devices.items) {
    // Each source has its own key for the path.
    names.push_back(device->as_written() + device->peek("source").as_written() +
                    device->peek("PathOnHost").value + device->peek("path").value);
  }
  if (!names.empty())
    posture.notes.push_back(
        fmt::format("Host devices are passed in, which is not scored: {}.", quote(join(names, ", "))));
}

void note_unseen_runsc_flags(Posture& posture) {
  if (hardened_runtime(posture.runtime) == "gVisor" && posture.seccomp.value == Answer::kYes)
    posture.notes.emplace_back(
        "runsc ignores the seccomp profile unless its runtime has --oci-seccomp, which cannot be seen from "
        "here.");
}

}  // namespace ironctl::scan
