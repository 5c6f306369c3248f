#include "base/locations.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::array kHelpers{"ironctl-guest", "ironctl-http", "ironctl-image", "ironctl-probe",
                              "ironctl-tls"};

std::string xdg_directory(const char* variable, std::string_view fallback) {
  const auto value = environment_variable(variable);
  // The XDG specification says to ignore a relative path.
  return absolute_path("ironctl",
                       value && value->starts_with('/') ? *value : absolute_path(fallback, user_home()));
}

struct OwnDirectories {
  std::string commands;
  std::string helpers;
};

OwnDirectories own_directories() {
  const std::string helpers = absolute_path("..", bundled_file("ironctl-guest"));
  const std::string beside = absolute_path("..", own_program());
  const std::string prefix =
      helpers.ends_with(IRONCTL_LIBEXEC) ? helpers.substr(0, helpers.rfind(IRONCTL_LIBEXEC)) : "";
  // A helper that is installed finds the commands in bin.
  return {beside == helpers && !prefix.empty() ? prefix + "bin" : beside, helpers};
}

}  // namespace

std::string_view version() {
  return IRONCTL_VERSION;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

std::string variable_name(const std::string& variable) {
  return variable.substr(0, variable.find('='));
}

std::optional<Account> own_account() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return std::nullopt;
  return Account{entry.pw_name, entry.pw_dir};
}

std::string user_home() {
  if (const auto home = environment_variable("HOME"); home && home->starts_with('/')) {
    return absolute_path(*home, "/");
  }
  const std::optional<Account> account = own_account();
  if (!account) throw Error("this user has no home directory. Set HOME or IRONCTL_HOME");
  return absolute_path(account->home, "/");
}

std::string tools_config_home() {
  return environment_variable("XDG_CONFIG_HOME").value_or(user_home() + "/.config");
}

std::string current_dir() {
  return real_path(".");
}

std::string absolute_path(std::string_view path, std::string_view base) {
  std::vector<std::string> kept;
  for (std::string& part : split(path.starts_with('/') ? path : fmt::format("{}/{}", base, path), '/')) {
    if (part == "..") {
      if (!kept.empty()) kept.pop_back();
    } else if (part != ".") {
      kept.push_back(std::move(part));
    }
  }
  return "/" + join(kept, "/");
}

std::string typed_path(std::string_view path, const std::string& base) {
  if (path == "~" || path.starts_with("~/"))
    return absolute_path(fmt::format(".{}", path.substr(1)), user_home());
  return absolute_path(path, path.starts_with('/') ? "/" : base.empty() ? current_dir() : base);
}

bool is_within(std::string_view path, std::string_view directory) {
  return directory == "/" ||
         (path.starts_with(directory) && (path.size() == directory.size() || path[directory.size()] == '/'));
}

Locations Locations::from_environment() {
  if (const auto value = environment_variable("IRONCTL_HOME")) {
    const std::string home = typed_path(*value);
    return {.store = home + "/store", .state = home + "/state", .cache = home + "/cache", .config = home};
  }
  return {
      .store = xdg_directory("XDG_DATA_HOME", ".local/share") + "/store",
      // Not XDG_STATE_HOME: MCP clients drop it, and a terminal must find their servers' sandboxes.
      .state = absolute_path(".local/state/ironctl", user_home()),
      .cache = xdg_directory("XDG_CACHE_HOME", ".cache"),
      .config = xdg_directory("XDG_CONFIG_HOME", ".config"),
  };
}

std::string own_program() {
  return read_link(AT_FDCWD, "/proc/self/exe");
}

std::string bundled_file(std::string_view name) {
  const std::string beside = absolute_path("..", own_program());
  for (const std::string& directory : {beside, absolute_path(IRONCTL_LIBEXEC, beside + "/..")}) {
    if (std::string path = absolute_path(name, directory); exists(path)) return path;
  }
  throw Error(
      fmt::format("{} is missing from {}. ironctl needs the files that were built with it: install it "
                  "with `meson install`, or link to it instead of copying it",
                  name, beside));
}

std::vector<std::string> own_files() {
  const auto [commands, helpers] = own_directories();
  std::vector<std::string> files{commands + "/ironctl", commands + "/ironctl-sh"};
  for (const char* name : kHelpers) files.push_back(absolute_path(name, helpers));
  return files;
}

std::vector<std::string> own_places() {
  const auto [commands, helpers] = own_directories();
  std::vector<std::string> places = own_files();
  for (const std::string& directory : {commands, helpers}) {
    for (const char* name : {"builtin.tar", "builtin.sha256"})
      places.push_back(absolute_path(name, directory));
  }
  for (const char* name : kHelpers) places.push_back(absolute_path(name, commands));
  return places;
}

}  // namespace ironctl
