#include "policy/seccomp.hpp"

#include <fmt/core.h>
#include <seccomp.h>

#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kAllow = "SCMP_ACT_ALLOW";

constexpr std::string_view kNeededByInit =
    "brk capget chdir clone close dup2 execve exit_group fcntl getresgid getresuid ioctl kill mmap mprotect "
    "munmap openat pipe2 prctl prlimit64 read rt_sigaction rt_sigprocmask sendto setsid signalfd4 statfs "
    "syslog wait4 write";

// With these the init gives each command its identity. A profile need not allow them.
constexpr std::array kInitOnlyCalls{"capset", "setresgid", "setresuid"};

std::string_view bundled_text(std::string_view name) {
  if (name == "default") {
    return
#include "seccomp_default.inc"
        ;
  }
  if (name == "marketplace") {
    return
#include "seccomp_marketplace.inc"
        ;
  }
  return {};
}

template <typename T>
T look_up(const std::map<std::string, T>& table, const Json& object, std::string_view key) {
  const std::string name = text_member(object, key);
  if (const auto found = table.find(name); found != table.end()) return found->second;
  std::vector<std::string> known;
  known.reserve(table.size());
  for (const auto& entry : table) known.push_back(entry.first);
  throw Error(fmt::format("{} is {}, but gVisor has only {}", key, name.empty() ? "missing" : quote(name),
                          join(known, ", ")));
}

uint32_t action_of(const Json& object, std::string_view key) {
  return look_up<uint32_t>({{"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
                            {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(EPERM)},
                            {"SCMP_ACT_KILL", SCMP_ACT_KILL},
                            {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
                            {"SCMP_ACT_TRACE", SCMP_ACT_TRACE(EPERM)}},
                           object, key);
}

void require_known_keys(const Json& object, std::string_view what, std::string_view keys) {
  if (!object.is_object()) throw Error(fmt::format("{} must be a JSON object", what));
  const std::vector<std::string> known = split(keys, ' ');
  for (const auto& [key, value] : object.items()) {
    if (std::find(known.begin(), known.end(), key) != known.end() || value.empty()) continue;
    if (key == "includes" || key == "excludes") {
      throw Error(fmt::format("{} is a condition that only a container engine applies. Remove such rules",
                              quote(key)));
    }
    throw Error(fmt::format("{} has the unknown key {}.{}", what, quote(key), suggestion(key, known)));
  }
}

const Json& list_member(const Json& object, std::string_view key) {
  const Json& list = member(object, key);
  if (!list.is_null() && !list.is_array()) throw Error(fmt::format("{} must be a list", key));
  return list;
}

scmp_arg_cmp comparison_of(const Json& arg) {
  require_known_keys(arg, "an argument test", "index op value valueTwo");
  const auto number = [&](std::string_view key) {
    const Json& value = member(arg, key);
    if (!value.is_null() && !value.is_number_unsigned())
      throw Error(fmt::format("{} must be a whole number", key));
    return value.is_null() ? 0 : value.get<uint64_t>();
  };
  if (number("index") > 5) throw Error("an argument's index must be from 0 to 5");
  const auto op = look_up<scmp_compare>({{"SCMP_CMP_NE", SCMP_CMP_NE},
                                         {"SCMP_CMP_LT", SCMP_CMP_LT},
                                         {"SCMP_CMP_LE", SCMP_CMP_LE},
                                         {"SCMP_CMP_EQ", SCMP_CMP_EQ},
                                         {"SCMP_CMP_GE", SCMP_CMP_GE},
                                         {"SCMP_CMP_GT", SCMP_CMP_GT},
                                         {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ}},
                                        arg, "op");
  return {static_cast<unsigned>(number("index")), op, number("value"), number("valueTwo")};
}

void add_rule(scmp_filter_ctx filter, uint32_t default_action, const Json& rule) {
  require_known_keys(rule, "a rule", "names action args errnoRet comment");
  const uint32_t action = action_of(rule, "action");
  std::vector<scmp_arg_cmp> comparisons;
  for (const Json& arg : list_member(rule, "args")) comparisons.push_back(comparison_of(arg));
  if (list_member(rule, "names").empty()) throw Error("a rule has no names");
  for (const Json& entry : rule["names"]) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : entry.dump();
    const int call = contains(name, {"\0", 1}) ? __NR_SCMP_ERROR : seccomp_syscall_resolve_name(name.c_str());
    if (call == __NR_SCMP_ERROR) throw Error(fmt::format("{} is not a system call", quote(name)));
    // libseccomp refuses a rule that repeats the default, though it does no harm.
    if (action == default_action) continue;
    const int failure = seccomp_rule_add_array(filter, action, call, comparisons.size(), comparisons.data());
    if (failure < 0) throw os_error(-failure, "compile the rule for", name);
  }
}

bool may_call(const Json& profile, const std::string& name) {
  for (const Json& rule : member(profile, "syscalls")) {
    if (std::find(rule["names"].begin(), rule["names"].end(), name) == rule["names"].end()) continue;
    if (rule["action"] == kAllow) return true;
    if (member(rule, "args").empty()) return false;
  }
  return profile["defaultAction"] == kAllow;
}

bool passes(const scmp_arg_cmp& test, uint64_t value) {
  if (test.op == SCMP_CMP_MASKED_EQ) return (value & test.datum_a) == test.datum_b;
  if (value == test.datum_a)
    return test.op == SCMP_CMP_EQ || test.op == SCMP_CMP_LE || test.op == SCMP_CMP_GE;
  return test.op == SCMP_CMP_NE || (value < test.datum_a ? test.op == SCMP_CMP_LT || test.op == SCMP_CMP_LE
                                                         : test.op == SCMP_CMP_GT || test.op == SCMP_CMP_GE);
}

// As gVisor reads a rule: all its tests must pass, unless two are of one argument, and then any one will do.
bool applies(const Json& rule, const std::array<uint64_t, 6>& arguments) {
  std::array<int, 6> tests{};
  size_t passed = 0;
  for (const Json& arg : member(rule, "args")) {
    const scmp_arg_cmp test = comparison_of(arg);
    ++tests.at(test.arg);
    passed += passes(test, arguments.at(test.arg)) ? 1 : 0;
  }
  return *std::max_element(tests.begin(), tests.end()) > 1 ? passed > 0
                                                           : passed == member(rule, "args").size();
}

// A rule that depends on the arguments cannot be repeated in the guest, so it counts only if it denies.
uint32_t strictest_action(const Json& profile, const std::string& name) {
  for (const Json& rule : member(profile, "syscalls")) {
    if (std::find(rule["names"].begin(), rule["names"].end(), name) == rule["names"].end()) continue;
    if (rule["action"] != kAllow || member(rule, "args").empty()) return action_of(rule, "action");
  }
  return action_of(profile, "defaultAction");
}

SeccompProfile for_runsc(const Json& profile, std::string name) {
  SeccompProfile result{.name = std::move(name)};
  Json rules = Json::array();
  for (const char* call : kInitOnlyCalls) {
    const uint32_t action = strictest_action(profile, call);
    if (action == SCMP_ACT_ALLOW) continue;
    rules.push_back({{"names", {call}}, {"action", kAllow}});
    result.init_only.push_back({static_cast<uint32_t>(seccomp_syscall_resolve_name(call)), action});
  }
  if (!is_bundled_seccomp_profile(result.name)) {
    // clone3 must reach the guest's second filter. The other rule changes nothing for a process without
    // capabilities, but runsc 2022 crashes on a filter with no name that it knows.
    rules.push_back({{"names", {"clone3"}}, {"action", kAllow}});
    rules.push_back({{"names", {"reboot"}}, {"action", "SCMP_ACT_ERRNO"}});
  }
  for (const Json& rule : member(profile, "syscalls")) {
    rules.push_back({{"names", rule["names"]}, {"action", rule["action"]}});
    if (!member(rule, "args").empty()) rules.back()["args"] = rule["args"];
  }
  result.json = Json{{"defaultAction", profile["defaultAction"]}, {"syscalls", rules}}.dump();
  return result;
}

}  // namespace

void validate_seccomp_profile(std::string_view text) {
  const Json profile = parse_typed_json(text);
  require_known_keys(profile, "the profile",
                     "defaultAction defaultErrnoRet architectures archMap syscalls comment");
  const uint32_t default_action = action_of(profile, "defaultAction");
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(default_action), seccomp_release);
  if (!filter) throw Error("libseccomp cannot start a filter");
  bool denies = default_action != SCMP_ACT_ALLOW;
  for (const Json& rule : list_member(profile, "syscalls")) {
    add_rule(filter.get(), default_action, rule);
    denies = denies || rule["action"] != kAllow;
  }
  if (!denies) throw Error("the profile denies nothing. Start from profiles/seccomp/default.json");
  std::vector<std::string> missing = split(kNeededByInit, ' ');
  std::erase_if(missing, [&](const std::string& name) { return may_call(profile, name); });
  if (!missing.empty())
    throw Error("the sandbox's init needs these calls, so allow them: " + join(missing, ", "));
}

std::string seccomp_action(const SeccompProfile& profile, const std::string& call,
                           const std::array<uint64_t, 6>& arguments) {
  const Json filter = parse_json(profile.json);
  for (const Json& rule : member(filter, "syscalls")) {
    const Json& names = member(rule, "names");
    if (std::find(names.begin(), names.end(), call) != names.end() && applies(rule, arguments))
      return text_member(rule, "action");
  }
  return text_member(filter, "defaultAction");
}

void allow_ptrace(SeccompProfile& profile) {
  Json filter = Json::parse(profile.json);
  filter["syscalls"].push_back({{"names", {"ptrace"}}, {"action", kAllow}});
  profile.json = filter.dump();
}

bool is_bundled_seccomp_profile(std::string_view name) {
  return !bundled_text(name).empty();
}

SeccompProfile load_seccomp_profile(const std::string& name_or_path) {
  // The tests validate the bundled profiles, which spares every start that work.
  if (is_bundled_seccomp_profile(name_or_path)) {
    return for_runsc(Json::parse(bundled_text(name_or_path)), name_or_path);
  }
  const std::string text = read_file(name_or_path, kMiB);
  try {
    validate_seccomp_profile(text);
  } catch (const Error& error) {
    throw error.within(name_or_path);
  }
  return for_runsc(parse_typed_json(text), "custom");
}

}  // namespace ironctl
