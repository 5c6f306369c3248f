#include "checkpoint/protection.hpp"

#include <algorithm>

#include "base/locations.hpp"
#include "base/text.hpp"
#include "workspace/git_files.hpp"
#include "workspace/hook_directories.hpp"

namespace ironctl {
namespace {

// By name, since the submodule or worktree that it belongs to may be missing now.
bool is_obeyed_by_git(std::string_view path) {
  if (!path.starts_with(".git/")) return false;
  const std::string_view inside = within_repository(path);
  if (inside.starts_with("refs/") || inside.starts_with("logs/refs/")) return false;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return contains(path, "/hooks/") || name == "hooks" || name == "config" || name == "config.worktree" ||
         name == "commondir" || name == "gitdir" || name == "git-rebase-todo";
}

}  // namespace

Protection::Protection(const std::string& workspace, std::vector<std::string> policy_files) {
  std::vector<ProtectedPath> paths = protected_in_workspace(workspace);
  for (std::string& path : policy_files) paths.push_back({std::move(path)});
  for (const std::string& directory : find_hook_directories(HostGit::of_system(), workspace).directories) {
    for (const ProtectedPath& entry : protected_in_hook_directory(directory)) paths.push_back(entry);
  }
  for (const ProtectedPath& entry : paths) {
    std::vector<std::string> forms = links_and_end_of(entry.path);
    forms.push_back(entry.path);
    for (const std::string& form : forms) {
      if (form != workspace && is_within(form, workspace))
        paths_.emplace(to_lower(form.substr(workspace.size() + 1)), entry);
    }
  }
}

bool Protection::covers(const RelPath& path, bool also_above) const {
  const std::string lower = to_lower(path.str());
  return is_obeyed_by_git(lower) || std::ranges::any_of(paths_, [&](const auto& entry) {
           const auto& [top, rule] = entry;
           if (lower == top || !is_within(lower, top))
             return lower == top || (also_above && is_within(top, lower));
           return !rule.is_harmless(split(std::string_view(lower).substr(top.size()), '/').at(0));
         });
}

bool Protection::covers_for_apply(const RelPath& path, bool also_above) const {
  return (is_in_git_dir(path.str()) && (also_above || !to_lower(path.str()).ends_with(".git"))) ||
         covers(path, also_above);
}

}  // namespace ironctl
