#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ironctl {

std::string_view version();

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);
// Each as NAME=VALUE.
std::vector<std::string> own_environment();
// Of NAME=VALUE, or of a bare NAME.
std::string variable_name(const std::string& variable);

struct Account {
  std::string name;
  std::string home;
};
// Nothing if this user is not in the user database.
std::optional<Account> own_account();
std::string user_home();
// Where git and podman keep their settings. Unlike for ironctl's own, a relative XDG_CONFIG_HOME counts.
std::string tools_config_home();
std::string current_dir();
// As a person writes it: from `base`, or the current directory if that is empty, and with "~" for the home.
std::string typed_path(std::string_view path, const std::string& base = {});
// With no ".", ".." or repeated slash. Nothing is looked up, so symlinks stay.
std::string absolute_path(std::string_view path, std::string_view base);
// Whether `path` is `directory` or lies below it. Both are clean and absolute.
bool is_within(std::string_view path, std::string_view directory);

// ironctl's own directories. They need not exist yet.
struct Locations {
  std::string store;
  std::string state;
  std::string cache;
  std::string config;

  static Locations from_environment();
  // The user's own.
  [[nodiscard]] std::string policy_file() const { return config + "/policy.json"; }
};

std::string own_program();
// A file that ships with ironctl: beside the program in a build directory, or under libexec.
std::string bundled_file(std::string_view name);
// All of ironctl's programs.
std::vector<std::string> own_files();
// Those, and each place where one of them looks for a bundled file.
std::vector<std::string> own_places();

}  // namespace ironctl
