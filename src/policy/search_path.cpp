#include "policy/search_path.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"

namespace ironctl {

bool is_within_reach(const Policy& policy, const std::string& path) {
  std::vector<std::string> reach;
  if (!policy.workspace.empty()) reach.push_back(policy.workspace);
  for (const Mount& mount : policy.mounts) {
    if (mount.writable) reach.push_back(mount.source);
  }
  if (reach.empty()) return false;
  try {
    const std::vector<std::string> steps = RootDir("/").steps_to(path);
    return std::find_first_of(steps.begin(), steps.end(), reach.begin(), reach.end(), is_within) !=
           steps.end();
  } catch (const Error& error) {
    // A command may have made a parent directory unreadable, or made a loop of links.
    log(LogLevel::kDebug, path + " counts as within a command's reach", error);
    return true;
  }
}

std::string search_path_out_of_reach(const Policy& policy) {
  std::vector<std::string> directories = search_path();
  std::erase_if(directories,
                [&](const std::string& directory) { return is_within_reach(policy, directory); });
  // An empty PATH would mean the current directory.
  return directories.empty() ? "/usr/bin" : join(directories, ":");
}

std::optional<std::string> find_program_out_of_reach(const Policy& policy, const std::string& name) {
  for (const std::string& directory : search_path()) {
    auto path = find_program(directory + "/" + name);
    if (path && !is_within_reach(policy, *path)) return path;
  }
  return std::nullopt;
}

std::optional<std::string> find_runsc(const Policy& policy, const std::string& name) {
  auto path = contains(name, "/") ? std::nullopt : find_program_out_of_reach(policy, name);
  return path ? path : find_program(name);
}

}  // namespace ironctl
