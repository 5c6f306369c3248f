#include "policy/paths.hpp"

#include <fmt/core.h>

#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

bool is_the_kernels(const std::string& path) {
  return is_within(path, "/proc") || is_within(path, "/sys") ||
         (is_within(path, "/dev") && !path.starts_with("/dev/shm/"));
}

std::string settle_source(const std::string& given, const Locations& locations) {
  if (!exists(given))
    throw Error(fmt::format("{} does not exist. Create it, or correct the path", quote(given)));
  std::string source = real_path(given);
  if (is_the_kernels(source))
    throw Error(fmt::format("{} belongs to the host's kernel, and cannot be mounted", quote(source)));
  const mode_t mode = status_of(open_at(AT_FDCWD, source, O_PATH)).st_mode;
  if (!S_ISDIR(mode) && !S_ISREG(mode))
    throw Error(fmt::format("{} is no file or directory. Sockets, pipes and devices cannot be mounted",
                            quote(source)));
  for (const std::string& own : {locations.store, locations.state, locations.cache}) {
    if (is_within(source, real_path_so_far(own)))
      throw Error(fmt::format("{} is ironctl's own, and no sandbox may see it", quote(source)));
  }
  if (source == real_path_so_far(locations.config))
    throw Error(fmt::format("{} is ironctl's own, and no sandbox may see it", quote(source)));
  return source;
}

void check_destination(const GuestPath& destination) {
  const std::string& path = destination.str();
  if (path == "/" || path == "/tmp" || is_the_kernels(path)) {
    throw Error(
        fmt::format("nothing can be mounted at {}: the sandbox has its own /, /tmp, /proc, /sys and /dev. "
                    "Choose another place",
                    quote(path)));
  }
}

// A command could turn ./data into a link to ~/.ssh, and the next sandbox would mount that.
void refuse_link_in(const std::string& writable, const std::string& given) {
  for (const std::string& step : RootDir("/").steps_to(given)) {
    if (!is_within(step, writable) || !is_symlink(step)) continue;
    throw Error(fmt::format(
        "{} is a symlink that sandboxed commands could have made. If it is right, name the real path, {}",
        quote(step), quote(real_path(given))));
  }
}

// The shell remembers the symlink by which the user came here. Empty if there was none.
std::string shells_name_for(const HostPath& directory) {
  const std::string here = environment_variable("PWD").value_or("");
  if (!here.starts_with('/') || is_within(here, directory.str())) return {};
  for (HostPath name(here); !name.is_root(); name = name.parent()) {
    if (exists(name) && real_path(name) == directory.str()) return name;
  }
  return {};
}

}  // namespace

std::string as_pattern(const std::string& path) {
  std::string pattern;
  for (const char letter : path)
    pattern.append(contains("*?[\\", {&letter, 1}) ? "\\" : "").push_back(letter);
  return pattern;
}

void refuse_personal_workspace(const std::string& workspace) {
  const std::string real = real_path_so_far(workspace);
  const std::string home = real_path_so_far(user_home());
  bool personal = is_within(home, real) || real.starts_with(home + "/.");
  // A hidden directory may be a link to somewhere else.
  for (const std::string& name : list_dir_if_readable(home))
    personal = personal || (name.starts_with('.') && real == real_path_so_far(absolute_path(name, home)));
  if (personal) {
    throw Error(
        fmt::format("the profile agent does not take {} as its workspace, because /, the home and its hidden "
                    "directories hold credentials. Go to a project's directory, or name one with --workspace",
                    quote(workspace)));
  }
}

void settle_paths(Policy& policy, const Locations& locations) {
  std::vector<std::string> given;
  std::vector<std::string> writable;
  std::set<GuestPath> destinations;
  const auto settle = [&](Mount mount, const std::string& origin) {
    try {
      given.push_back(mount.source);
      if (!mount.destination.empty()) check_destination(mount.destination);
      mount.source = HostPath(settle_source(mount.source, locations));
      if (mount.destination.empty()) check_destination(mount.destination = same_in_guest(mount.source));
      if (!destinations.insert(mount.destination).second)
        throw Error(fmt::format("two things are mounted at {}. Remove one", quote(mount.destination.str())));
    } catch (const Error& error) {
      throw error.within(origin);
    }
    if (mount.writable) writable.push_back(mount.source);
    return mount;
  };
  if (!policy.workspace.empty()) {
    const std::string& origin = policy.origins.at("workspace").back();
    const HostPath as_given = policy.workspace;
    policy.workspace =
        settle({policy.workspace, {}, policy.workspace_mode != WorkspaceMode::kReadOnly}, origin).source;
    if (!is_directory(policy.workspace))
      throw Error(fmt::format("{}: {} is not a folder", origin, quote(policy.workspace.str())));
    policy.workspace_alias =
        as_given != policy.workspace ? as_given.str() : shells_name_for(policy.workspace);
  }
  for (size_t i = 0; i < policy.mounts.size(); ++i)
    policy.mounts[i] = settle(policy.mounts[i], policy.origins.at("mounts").at(i));
  for (const std::string& directory : writable) {
    for (const std::string& path : given) refuse_link_in(directory, path);
  }
  for (std::string& pattern : policy.deny_paths) {
    pattern = absolute_path(
        pattern, pattern.starts_with('/')
                     ? "/"
                     : as_pattern(policy.workspace.empty() ? current_dir() : policy.workspace.str()));
  }
}

}  // namespace ironctl
