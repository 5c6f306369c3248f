#include "workspace/host_view.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl {

HostView::HostView(const Inputs& inputs)
    : workspace_(inputs.policy.workspace),
      own_files_(inputs.policy.source_files),
      shown_(plan_shown(inputs)),
      hidden_(inputs.policy, inputs.deny_paths, inputs.locations, shown_, watch_),
      mounts_(shown_.all()),
      needs_covers_(hidden_.has_patterns() || !inputs.policy.mounts.empty() ||
                    !shown_.writable_sources().empty()) {
  own_files_.insert(own_files_.end(), inputs.programs.begin(), inputs.programs.end());
  // It needs no masks or protection: what is denied was left out, and only `apply` brings anything back.
  if (!inputs.copy.empty()) mounts_.push_back({inputs.copy, same_in_guest(workspace_), true});
  if (!inputs.policy.home.empty()) mounts_.push_back({inputs.policy.home, GuestPath(kGuestHome), true});
  if (const HostPath& cache = inputs.package_cache; !cache.empty()) {
    mounts_.push_back({cache, GuestPath(kGuestCache), true});
    held_[cache] = status_of(open_dir(cache));
  }
}

ShownMounts HostView::plan_shown(const Inputs& inputs) {
  const Policy& policy = inputs.policy;
  ShownMounts shown;
  for (const auto* mounts : {&inputs.image_mounts, &policy.mounts}) {
    for (const Mount& mount : *mounts) shown.add(mount);
  }
  if (!workspace_.empty()) {
    const bool writable = policy.workspace_mode == WorkspaceMode::kReadWrite;
    if (inputs.copy.empty()) shown.add(Mount::in_place(workspace_, writable));
    const std::string git = workspace_.str() + "/.git";
    if (FileStatus status{}; ::lstat(git.c_str(), &status) < 0 || !S_ISDIR(status.st_mode))
      git_file_.add(git);
    const std::vector<HostPath> writable_so_far = shown.writable_sources();
    linked_ = find_linked_repository(workspace_, {writable_so_far.begin(), writable_so_far.end()});
    if (linked_) {
      const HostPath repository(linked_->common_dir);
      const auto in_place = [&](const Mount& mount) {
        return mount.is_in_place() && repository.is_within(mount.source);
      };
      if (std::ranges::none_of(shown.all(), in_place)) shown.add(Mount::in_place(repository, writable));
    }
  }
  for (const Mount& mount : shown.all()) {
    if (mount.immutable) continue;
    // The policy may be older than a command that swapped a parent directory for a symlink.
    if (real_path(mount.source) != mount.source.str())
      throw Error(fmt::format("{} has become a symlink since the policy was read", mount.source));
    held_[mount.source] = status_of(open_at(AT_FDCWD, mount.source, O_PATH));
  }
  return shown;
}

std::set<HostPath> HostView::hidden_under(const Policy& policy, const Locations& locations) {
  Policy read_only = policy;
  read_only.workspace_mode = WorkspaceMode::kReadOnly;
  read_only.mounts.clear();
  return HostView({read_only, locations}).hidden_.paths();
}

std::string HostView::hidden_in_workspace() const {
  std::string patterns;
  for (const HostPath& path : hidden_.paths()) {
    if (path.is_within(workspace_) && !contains(path.str(), "\n"))
      patterns += as_pattern("/" + path.relative_to(workspace_).str()) + "\n";
  }
  return patterns;
}

bool HostView::was_replaced(const HostPath& source) const {
  const auto held = held_.find(source);
  FileStatus now{};
  return held != held_.end() && (::lstat(source.str().c_str(), &now) < 0 || !same_file(now, held->second));
}

std::vector<HostPath> HostView::replaced_mounts() const {
  std::vector<HostPath> sources;
  for (const auto& [source, status] : held_) {
    if (was_replaced(source)) sources.push_back(source);
  }
  return sources;
}

void HostView::refuse_if_stale() const {
  if (is_stale())
    throw StaleView("mounted files keep being replaced while the sandbox starts. Run the command again");
}

}  // namespace ironctl
