#include "workspace/toolchains.hpp"

#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"
#include "policy/search_path.hpp"
#include "policy/toolchain_table.hpp"

namespace ironctl {
namespace {

constexpr size_t kMostProgramsFollowed = 4096;

// It errs towards yes.
bool is_denied_by(std::string pattern, const std::string& path) {
  const bool deep = contains(pattern, "**");
  for (size_t at = 0; (at = pattern.find("**/")) != std::string::npos;) pattern.replace(at, 3, "*");
  return ::fnmatch(pattern.c_str(), path.c_str(), FNM_LEADING_DIR | (deep ? 0 : FNM_PATHNAME)) == 0;
}

std::vector<std::string> matches_of(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (::glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

bool is_bin(const HostPath& directory) {
  return directory.name() == "bin" || directory.name() == "sbin";
}

bool has_programs(const HostPath& directory) {
  return std::ranges::any_of(list_dir_if_readable(directory), [&](const std::string& name) {
    const std::string path = absolute_path(name, directory.str());
    return ::access(path.c_str(), X_OK) == 0 && !is_directory(path);
  });
}

class ToolchainFinder {
 public:
  ToolchainFinder(const Policy& policy, const Locations& locations)
      : policy_(policy),
        given_home_(policy.caller.get("HOME").starts_with('/') ? policy.caller.get("HOME") : user_home()),
        home_(real_path_so_far(given_home_)) {
    for (const std::string& own : {locations.store, locations.state, locations.cache, locations.config}) {
      if (!own.empty()) apart_.push_back(real_path_so_far(own));
    }
    if (!policy.home.empty()) apart_.emplace_back(kGuestHome);
    for (const Mount& mount : policy.mounts) {
      if (mount.writable || !mount.is_in_place()) apart_.push_back(mount.destination.str());
    }
    if (!policy.workspace.empty()) apart_.push_back(policy.workspace);
  }

  Toolchains find() {
    for (const Toolchain& toolchain : kToolchains) attempt([&] { add_row(toolchain); });
    std::vector<std::string> directories = split(policy_.caller.get("PATH"), ':');
    for (const std::string& name : split(kPrefixVariables, ' ')) {
      if (const std::string prefix = policy_.caller.get(name); !prefix.empty())
        directories.push_back(prefix + "/bin");
    }
    std::erase_if(directories, [](const std::string& directory) { return !directory.starts_with('/'); });
    for (const std::string& directory : directories) attempt([&] { add_directory(HostPath(directory)); });
    // Second, so that single programs do not use up the mounts.
    for (const std::string& directory : link_farms_) attempt([&] { follow_programs(directory); });
    for (const std::string& path : shown_) found_.mounts.push_back(Mount::in_place(HostPath(path)));
    found_.hidden.assign(hidden_.begin(), hidden_.end());
    return std::move(found_);
  }

 private:
  // One that cannot be read is left out, which must not stop every command.
  static void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      log(LogLevel::kInfo, "a toolchain is not shown", error);
    }
  }

  [[nodiscard]] bool is_usable(const std::string& path) const {
    return ::access(path.c_str(), R_OK) == 0 && !is_within_reach(policy_, path);
  }

  [[nodiscard]] bool is_shown(const std::string& real) const {
    const auto mounts_it = [&](const Mount& mount) { return GuestPath(real).is_within(mount.destination); };
    return is_system_path(real) || std::ranges::any_of(policy_.mounts, mounts_it) ||
           std::ranges::any_of(shown_, [&](const std::string& shown) { return is_within(real, shown); });
  }

  // The directories in which all kinds of programs keep their logins.
  [[nodiscard]] bool is_personal(const std::string& real) const {
    const auto holds = [&](const char* name) { return is_within(home_ + name, real); };
    const auto lies_in = [&](const char* name) { return is_within(real, home_ + name); };
    return std::ranges::any_of(std::array{"/.config", "/.cache", "/.local/share", "/.local/state"}, holds) ||
           std::ranges::any_of(std::array{"/.ssh", "/.gnupg", "/.aws", "/.kube"}, lies_in);
  }

  [[nodiscard]] bool may_show(const std::string& given, const std::string& real) const {
    const auto overlaps = [&](const std::string& other) {
      return is_within(other, real) || is_within(real, other);
    };
    const auto lies_in = [&](const char* top) { return is_within(real, top); };
    const auto denies = [&](const std::string& pattern) {
      return is_denied_by(pattern, given) || is_denied_by(pattern, real);
    };
    const mode_t mode = status_at(AT_FDCWD, real).value_or(FileStatus{}).st_mode;
    // A directory that anybody may write is one like /tmp, or one of Windows.
    return (S_ISREG(mode) || (S_ISDIR(mode) && (mode & S_IWOTH) == 0)) && !is_personal(real) &&
           !HostPath(real).parent().is_root() && std::ranges::none_of(apart_, overlaps) &&
           std::ranges::none_of(std::array{"/proc", "/sys", "/dev", "/etc"}, lies_in) &&
           std::ranges::none_of(policy_.deny_paths, denies);
  }

  // Returns whether it is in sight now.
  bool show(const std::string& path) {
    if (!is_usable(path)) return false;
    const std::string real = real_path(path);
    if (!is_shown(real)) {
      if (shown_.size() >= Toolchains::kMostMounts || !may_show(path, real)) return false;
      std::erase_if(shown_, [&](const std::string& shown) { return is_within(shown, real); });
      shown_.insert(real);
    }
    if (path == real) return true;
    for (const std::string& step : RootDir("/").steps_to(path)) {
      if (found_.links.size() < Toolchains::kMostLinks && is_symlink(step) && !is_system_path(step))
        found_.links[step] = real_path(step);
    }
    return true;
  }

  // `prefix` is a glob.
  void hide_credentials(const std::string& prefix) {
    for (const std::string& file : split(kCredentialFiles, ' '))
      hidden_.insert(fmt::format("{}/{}", prefix, file));
    for (const std::string& file : matches_of(fmt::format("{}/{}", prefix, kMavenSettings))) {
      if (has_maven_login(try_read_file(file).value_or("<password>"))) hidden_.insert(as_pattern(file));
    }
  }

  void show_whole(const HostPath& directory) {
    if (!is_usable(directory) || is_shown(real_path(directory))) return static_cast<void>(show(directory));
    if (!show(directory)) return;
    const std::string pattern = as_pattern(real_path(directory));
    hide_credentials(pattern);
    // It is in no row, so it may be any folder of the user's.
    if (!is_bin(directory)) hide_credentials(pattern + "/*");
    if (exists(directory.str() + "/conda-meta")) hide_credentials(pattern + "/envs/*");
  }

  [[nodiscard]] std::string expand(const std::string& root) const {
    const std::string data = policy_.caller.get("XDG_DATA_HOME");
    if (root.starts_with('~')) return absolute_path(given_home_ + root.substr(1), "/");
    if (!root.starts_with('+')) return root;
    return absolute_path((data.starts_with('/') ? data : given_home_ + "/.local/share") + root.substr(1),
                         "/");
  }

  void add_row(const Toolchain& toolchain) {
    std::vector<std::string> roots = split(toolchain.roots, ' ');
    if (const std::string named = policy_.caller.get(toolchain.variable); named.starts_with('/'))
      roots.insert(roots.begin(), absolute_path(named, "/"));
    for (const std::string& written : roots) {
      const std::string root = expand(written);
      bool any = false;
      for (const std::string& part : split(toolchain.parts, ' '))
        any = show(absolute_path(part, root)) || any;
      if (!any) continue;
      const std::string real = real_path(root);
      rows_.insert(real);
      if (toolchain.exported && !toolchain.variable.empty())
        found_.variables.emplace(toolchain.variable, root);
      // The tool looks for such a file in the home, which is /tmp.
      if (written == "~")
        found_.links[absolute_path(toolchain.parts, "/tmp")] = absolute_path(toolchain.parts, real);
      if (toolchain.parts == ".") hide_credentials(as_pattern(real));
      for (const std::string& prefix : split(toolchain.prefixes, ' '))
        hide_credentials(as_pattern(real) + "/" + prefix);
    }
  }

  // Shows what the programs in this directory need beside them.
  void add_installation(const HostPath& directory) {
    const HostPath real(real_path(directory));
    if (is_shown(real)) return;
    if (is_within(real.str(), "/opt") && real.str() != "/opt")
      show_whole(HostPath("/opt/" + real.relative_to(HostPath("/opt")).names().at(0)));
    const HostPath prefix = real.parent();
    if (is_shown(real) || !is_bin(real) || is_personal(prefix) || rows_.contains(prefix.str())) return;
    const auto has = [&](const std::string& name) { return exists(absolute_path(name, prefix.str())); };
    if (std::ranges::any_of(split(kPrefixMarks, ' '), has)) show_whole(prefix);
    show_parts(prefix);
  }

  void show_parts(const HostPath& prefix) {
    for (const std::string& part : split(kPrefixParts, ' ')) {
      const std::string path = absolute_path(part, prefix.str());
      if (show(path) && !is_system_path(real_path(path))) hide_credentials(as_pattern(real_path(path)));
    }
  }

  // Not so ~/.docker, or where a link leads that was planted in some other project.
  [[nodiscard]] bool is_meant_for_programs(const HostPath& directory, const HostPath& real) const {
    const bool is_dot_directory = real.parent().str() == home_ && real.name().starts_with('.');
    if (is_dot_directory ? real.name().ends_with("bin") : is_bin(real) || real.name() == directory.name())
      return true;
    // No sandbox can write the home itself, and a link to a neighbour leads out of no project.
    const std::string origin = real_path(directory.parent());
    return (origin == home_ || origin == real.parent().str()) && has_programs(real);
  }

  void add_directory(const HostPath& directory) {
    if (!is_usable(directory) || !is_directory(directory)) return;
    const HostPath real(real_path(directory));
    if (!is_shown(real)) {
      if (!is_meant_for_programs(directory, real) || !may_show(directory, real)) return;
      add_installation(directory);
    }
    const bool is_own_mount = !is_shown(real);
    show_whole(directory);
    if ((is_own_mount && is_shown(real)) || real.str() == "/usr/local/bin" ||
        (is_bin(real) && exists(real.parent().str() + "/pyvenv.cfg")))
      link_farms_.insert(real);
  }

  // As ~/.local/bin/tool and /usr/local/bin/node often lead elsewhere.
  void follow_programs(const std::string& directory) {
    const Fd parent = open_dir(directory);
    std::vector<std::string> names = list_dir(parent.get());
    names.resize(std::min(names.size(), kMostProgramsFollowed));
    std::array<char, PATH_MAX> text{};
    for (const std::string& name : names) {
      const ssize_t length = ::readlinkat(parent.get(), name.c_str(), text.data(), text.size());
      if (length <= 0 || is_system_path(absolute_path({text.data(), static_cast<size_t>(length)}, directory)))
        continue;
      const std::string path = absolute_path(name, directory);
      if (::access(path.c_str(), X_OK) < 0 || is_directory(path) || !is_usable(path)) continue;
      const HostPath program(real_path(path));
      if (!is_shown(program) && !may_show(path, program)) continue;
      add_installation(program.parent());
      if (is_bin(program.parent())) show_whole(program.parent());
      if (!is_shown(program) && !is_personal(program.parent())) show_parts(program.parent());
      if (const size_t at = program.str().find("/lib/node_modules/"); at != std::string::npos)
        show(program.str().substr(0, at) + "/lib/node_modules");
      show(path);
    }
  }

  const Policy& policy_;
  const std::string given_home_;
  const std::string home_;
  // What no toolchain may hold, or lie in.
  std::vector<std::string> apart_;
  std::set<std::string> shown_;
  std::set<std::string> hidden_;
  std::set<std::string> rows_;
  std::set<std::string> link_farms_{"/etc/alternatives"};
  Toolchains found_;
};

}  // namespace

bool is_system_path(std::string_view path) {
  return std::ranges::any_of(std::array{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"},
                             [&](const char* top) { return is_within(path, top); });
}

bool has_maven_login(std::string settings) {
  for (size_t at = 0; (at = settings.find("<!--", at)) != std::string::npos;) {
    const size_t end = settings.find("-->", at);
    if (end == std::string::npos) break;
    settings.erase(at, end + 3 - at);
  }
  return std::ranges::any_of(std::array{"<password", "<passphrase", "<httpHeaders", "@"},
                             [&](const char* mark) { return contains(settings, mark); });
}

Toolchains Toolchains::find(const Policy& policy, const Locations& locations) {
  return policy.toolchains && policy.image == "host" ? ToolchainFinder(policy, locations).find()
                                                     : Toolchains();
}

}  // namespace ironctl
