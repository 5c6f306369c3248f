#include "scan/sources/dockerfile_steps.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "scan/input/walk.hpp"

namespace ironctl::scan {
namespace {

using ShellWords = std::vector<std::string>;

bool is_listed(std::string_view list, const std::string& word) {
  return contains(list, " " + word + " ");
}

bool has_word(const ShellWords& words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// Quotes are dropped, so that a command inside `sh -c '...'` is seen too. Directories are dropped from
// `/bin/chmod`.
std::vector<ShellWords> commands_of(const Instruction& run) {
  std::string script = run.array ? join(*run.array, " ") : run.text;
  for (const HereDocument& document : run.here_documents) script += "\n" + document.content;
  for (size_t i = 0; i < script.size(); ++i) {
    if (script.compare(i, 2, "\\\n") == 0) script.replace(i, 2, "  ");
    if (contains(";&|()", {&script[i], 1})) script[i] = '\n';
    if (contains("\t\"'", {&script[i], 1})) script[i] = ' ';
  }
  std::vector<ShellWords> commands;
  for (const std::string& line : split(script, '\n')) {
    ShellWords& words = commands.emplace_back();
    for (const std::string& word : split(line, ' ')) {
      if (word.starts_with('#')) break;
      words.emplace_back(contains(word, "bin/") ? base_name(word) : word);
    }
  }
  return commands;
}

struct PackageManager {
  std::string_view names;
  std::string_view installs;
  std::string_view cache;
  std::string_view cleans;  // a word in one of its own commands
};
constexpr std::array<PackageManager, 3> kPackageManagers{{
    {" apt apt-get ", "install", "/var/lib/apt", " dist-clean distclean "},
    {" apk ", "add", "/var/cache", " --no-cache "},
    {" yum dnf microdnf ", "install", "/var/cache", " clean "},
}};

}  // namespace

bool looks_secret(std::string_view name, std::string_view value) {
  std::string lower = to_lower(name);
  std::replace_if(
      lower.begin(), lower.end(), [](char c) { return c == '-' || c == '.'; }, '_');
  const ShellWords parts = split(lower, '_');
  // The password in a URL.
  if (const size_t start = value.find("://"); start != std::string_view::npos) {
    const std::string_view authority = value.substr(start + 3, value.find('/', start + 3) - start - 3);
    const size_t at = authority.rfind('@');
    return at != std::string_view::npos && at > 0 && authority.find(':') < at - 1;
  }
  // These say where a secret is, what it is like, or whether one is used.
  if (parts.empty() ||
      is_listed(" file path dir url length size ttl expiry name header type ", parts.back()) ||
      value.empty() || value.starts_with("/run/secrets/") ||
      is_listed(" true false yes no on off 0 1 ", to_lower(value)))
    return false;
  for (const std::string_view prefix :
       {"sk_live_", "sk-", "ghp_", "github_pat_", "glpat-", "xoxb-", "AKIA"}) {
    if (value.starts_with(prefix) && is_listed(" key id ", parts.back())) return true;
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const char* ending : {"password", "passwd", "passphrase", "secret", "token", "credential",
                               "credentials", "apikey", "accesskey", "privatekey", "secretkey"}) {
      if (parts[i].ends_with(ending)) return true;
    }
    if (is_listed(" pass pwd secrets ", parts[i]) && lower != "pwd") return true;
    // A GPG_KEY or a PUBLIC_KEY is none.
    if (parts[i] == "key" && i > 0 &&
        is_listed(" api access private ssh auth license encryption signing master app ", parts[i - 1]))
      return true;
  }
  return false;
}

bool lets_all_write(std::string_view mode) {
  if (mode.size() >= 3 && mode.find_first_not_of("01234567") == std::string_view::npos)
    return ((mode.back() - '0') & 2) != 0;
  for (const std::string& clause : split(mode, ',')) {
    const size_t who = std::min(clause.find_first_not_of("ugoa"), clause.size());
    if (clause.substr(0, who).find_first_of("oa") == std::string::npos) continue;
    char operation = '-';
    for (const char c : clause.substr(who)) {
      if (c == '+' || c == '-' || c == '=') operation = c;
      if (c == 'w' && operation != '-') return true;
    }
  }
  return false;
}

std::optional<std::string> open_mode_in(const Instruction& run) {
  for (const ShellWords& words : commands_of(run)) {
    const auto chmod = std::find(words.begin(), words.end(), "chmod");
    if (chmod == words.end()) continue;
    const auto mode =
        std::find_if(chmod + 1, words.end(), [](const std::string& word) { return !word.starts_with('-'); });
    if (mode != words.end() && lets_all_write(*mode)) return *mode;
  }
  return std::nullopt;
}

std::optional<std::string> cache_left_by(const Instruction& run) {
  const std::vector<ShellWords> commands = commands_of(run);
  for (const PackageManager& manager : kPackageManagers) {
    const auto names_cache = [&](const std::string& word) { return contains(word, manager.cache); };
    // A cache mount is no part of the layer.
    if (std::any_of(run.flags.begin(), run.flags.end(), names_cache)) continue;
    std::optional<std::string> left;
    for (const ShellWords& words : commands) {
      const auto name = std::find_if(words.begin(), words.end(),
                                     [&](const std::string& word) { return is_listed(manager.names, word); });
      const bool own = name != words.end();
      if (own && has_word(words, manager.installs)) left = *name;
      if ((own && std::any_of(name, words.end(),
                              [&](const std::string& word) { return is_listed(manager.cleans, word); })) ||
          (has_word(words, "rm") && std::any_of(words.begin(), words.end(), names_cache)))
        left.reset();
    }
    if (left) return left;
  }
  return std::nullopt;
}

}  // namespace ironctl::scan
