#include "workspace/host_view.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"
#include "workspace/hook_directories.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl {
namespace {

bool is_below_any(HostPath path, const std::set<HostPath>& directories) {
  while (!path.is_root()) {
    path = path.parent();
    if (directories.contains(path)) return true;
  }
  return false;
}

// An empty file or directory, to mount over what is hidden.
HostPath blank(const Locations& locations, bool directory) {
  const std::string path = StateDir(locations.state).blank(directory);
  if (!exists(path)) {
    make_private_dir(locations.state);
    if (directory) make_dirs(path);
    if (!directory) replace_file(path, "");
    check(::chmod(path.c_str(), directory ? 0555 : 0444), "set the mode of", path);
  }
  return HostPath(real_path(path));
}

}  // namespace

HostView::HostView(const Inputs& inputs) : workspace_(inputs.policy.workspace) {
  add_shown(inputs);
  mounts_ = shown_;
  // Before anything is watched, or making them would count as a change.
  const std::vector<std::string> own = visible_own_directories(inputs.locations);
  guard_.emplace(writable_directories(), StateDir(inputs.locations.state).quarantine() + "/" + random_hex(6),
                 watch_);
  try {
    for (const ProtectedPath& path : protected_) guard_->protect(path);
    find_hidden(inputs.policy, own);
    add_covers(inputs.locations);
  } catch (const Error& error) {
    // Each of these paths was there a moment before.
    if (error.code() != ENOENT && error.code() != ENOTDIR) throw;
    throw StaleView(fmt::format("{}. It went while the sandbox was being set up. Try again", error.what()));
  }
  // It needs no masks or protection: what is denied was left out, and only `apply` brings anything back.
  if (!inputs.copy.empty()) mounts_.push_back({inputs.copy, same_in_guest(workspace_), true});
  if (const HostPath& cache = inputs.package_cache; !cache.empty()) {
    mounts_.push_back({cache, GuestPath(kGuestCache), true});
    held_[cache] = status_of(open_dir(cache));
  }
  planned_ = true;
}

void HostView::add_covers(const Locations& locations) {
  // If a command could rename a directory, the next sandbox would look for these in the wrong place.
  pinned_ = guard_->to_pin();
  for (const HostPath& path : hidden_) pin_up_from(path.parent());
  for (const Mount& mount : shown_) pin_up_from(mount.source);
  const std::set<HostPath>& read_only = guard_->to_mount();
  const auto superseded = [&](const HostPath& path) {
    return hidden_.contains(path) || is_below_any(path, hidden_) || is_below_any(path, read_only);
  };
  for (const HostPath& path : pinned_) {
    if (!superseded(path) && !read_only.contains(path)) cover(path, path, true);
  }
  for (const HostPath& path : read_only) {
    if (!superseded(path)) cover(path, path, false);
  }
  for (const HostPath& path : hidden_) {
    if (!is_below_any(path, hidden_)) cover(path, blank(locations, is_directory(path)), false);
  }
}

void HostView::add_shown(const Inputs& inputs) {
  const Policy& policy = inputs.policy;
  shown_ = inputs.image_mounts;
  shown_.insert(shown_.end(), policy.mounts.begin(), policy.mounts.end());
  for (const auto& path : policy.source_files) protected_.push_back({path});
  for (const auto& path : inputs.programs) protected_.push_back({path});
  if (!workspace_.empty()) {
    const bool writable = policy.workspace_mode == WorkspaceMode::kReadWrite;
    if (inputs.copy.empty()) shown_.push_back(Mount::in_place(workspace_, writable));
    const std::vector<HostPath> writable_so_far = writable_directories();
    const auto linked = find_linked_repository(workspace_, {writable_so_far.begin(), writable_so_far.end()});
    if (linked) {
      const HostPath repository(linked->common_dir);
      const auto in_place = [&](const Mount& mount) {
        return mount.is_in_place() && repository.is_within(mount.source);
      };
      if (std::none_of(shown_.begin(), shown_.end(), in_place))
        shown_.push_back(Mount::in_place(repository, writable));
    }
    if (!writable_directories().empty()) add_protected_of_workspace(policy, linked);
  }
  for (const Mount& mount : shown_) {
    if (mount.immutable) continue;
    // The policy may be older than a command that swapped a parent directory for a symlink.
    if (real_path(mount.source) != mount.source.str())
      throw Error(fmt::format("{} has become a symlink since the policy was read", mount.source));
    held_[mount.source] = status_of(open_at(AT_FDCWD, mount.source, O_PATH));
  }
}

void HostView::add_protected_of_workspace(const Policy& policy,
                                          const std::optional<LinkedRepository>& linked) {
  const auto add = [this](const std::vector<ProtectedPath>& paths) {
    protected_.insert(protected_.end(), paths.begin(), paths.end());
  };
  add(protected_in_workspace(workspace_));
  if (linked) add(protected_in_git_dir(linked->common_dir, linked->git_dir));
  HookDirectories hooks = find_hook_directories(HostGit::out_of_reach(policy), workspace_);
  for (const std::string& directory : hooks.directories) add(protected_in_hook_directory(directory));
  hooks_ = writable_hooks(hooks.directories);
  hook_sources_ = std::move(hooks.sources);
}

std::set<HostPath> HostView::writable_hooks(const std::set<std::string>& directories) const {
  const std::vector<HostPath> writable = writable_directories();
  std::set<HostPath> hooks;
  for (const std::string& directory : directories) {
    for (const ProtectedPath& hook : protected_in_hook_directory(directory)) {
      std::vector<std::string> steps = links_and_end_of(hook.path);
      steps.push_back(hook.path);
      for (const std::string& step : steps) {
        const HostPath path(step);
        if (std::ranges::any_of(writable, [&](const HostPath& outer) { return path.is_within(outer); }))
          hooks.insert(path);
      }
    }
  }
  return hooks;
}

std::optional<std::string> HostView::find_unprotected_hook(const Policy& policy) {
  if (!hook_sources_.changed()) return std::nullopt;
  try {
    HookDirectories now = find_hook_directories(HostGit::out_of_reach(policy), workspace_);
    for (const HostPath& hook : writable_hooks(now.directories)) {
      if (!hooks_.contains(hook)) return fmt::format("git's settings now have hooks in {}", hook.parent());
    }
    hook_sources_ = std::move(now.sources);
    return std::nullopt;
  } catch (const Error& error) {
    return fmt::format("git's settings changed ({})", error.what());
  }
}

std::vector<std::string> HostView::visible_own_directories(const Locations& own) const {
  std::vector<std::string> directories{own.store, own.state, own.cache, own.config};
  std::erase_if(directories, [this](const std::string& directory) {
    return !is_shown(HostPath(real_path_so_far(directory)));
  });
  // Made now, or a command could make one and put a policy there.
  for (const std::string& directory : directories) make_dirs(directory);
  return directories;
}

void HostView::find_hidden(const Policy& policy, const std::vector<std::string>& own_directories) {
  std::vector<std::string> patterns = policy.deny_paths;
  // A pattern may also name a path as the sandbox sees it.
  for (const std::string& pattern : policy.deny_paths) {
    for (const Mount& mount : policy.mounts) {
      if (mount.is_in_place()) continue;
      for (const std::string& tail : patterns_below(pattern, mount.destination.str()))
        patterns.push_back(as_pattern(mount.source) + "/" + tail);
    }
  }
  for (const std::string& directory : own_directories) patterns.push_back(as_pattern(directory));
  const auto matters = [this](const std::string& text) {
    const HostPath directory(text.empty() ? "/" : text);
    return is_shown(directory) || std::any_of(shown_.begin(), shown_.end(), [&](const Mount& mount) {
             return mount.source.is_within(directory);
           });
  };
  const auto on_link = [this](const std::string& link) {
    if (!planned_) guard_->keep_link(link);
  };
  matcher_.emplace(
      patterns, watch_,
      DenyMatcher::Callbacks{
          matters, [this](const std::string& path) { on_denied(HostPath(path.empty() ? "/" : path)); },
          on_link});
  matcher_->scan();
}

void HostView::on_denied(const HostPath& path) {
  if (planned_) {
    // A directory above it may have been replaced.
    if (held_.contains(path) && !same_file(status_at(AT_FDCWD, path).value_or(FileStatus{}), held_.at(path)))
      exposure_ = path.str() + " was replaced on the host";
    if (is_shown(path) && !hidden_.contains(path) && !is_below_any(path, hidden_))
      exposure_ = fmt::format("the denied path {} appeared while the sandbox ran", path);
    return;
  }
  for (const Mount& mount : shown_) {
    if (mount.source.is_within(path))
      throw Error(fmt::format("{} is to be shown, but the denied path {} hides it. Remove one of the two",
                              mount.source, path));
  }
  if (is_shown(path)) hidden_.insert(path);
}

void HostView::pin_up_from(HostPath directory) {
  const std::vector<HostPath> writable = writable_directories();
  for (; !directory.is_root(); directory = directory.parent()) {
    const auto holds_it = [&](const HostPath& outer) {
      return outer != directory && directory.is_within(outer);
    };
    if (std::ranges::any_of(writable, holds_it)) pinned_.insert(directory);
  }
}

// Mounts `source` wherever the sandbox would see the host's `path`. A pin or a protection leaves the
// file the same, and is needed only in a writable mount.
void HostView::cover(const HostPath& path, const HostPath& source, bool writable) {
  for (const Mount& mount : shown_) {
    if (!path.is_within(mount.source) || (source == path && !mount.writable)) continue;
    const GuestPath place = mount.to_guest(path);
    const auto is_over = [&](const Mount& other) {
      return other.destination > mount.destination && place.is_within(other.destination);
    };
    if (std::any_of(shown_.begin(), shown_.end(), is_over)) continue;
    std::erase_if(mounts_, [&](const Mount& other) { return other.destination == place; });
    // If the host has just removed the file, this first mount fails. The mask's would create it anew.
    if (source != path) mounts_.push_back({path, place, false});
    mounts_.push_back({source, place, writable});
    watch_mount_point(path);
  }
}

void HostView::watch_mount_point(const HostPath& path) {
  const std::string name = path.name();
  const std::string reason =
      fmt::format("{} was replaced on the host, which lifts the mount that hid or protected it", path);
  // Any renewal counts, even one that is undone: runsc may have mounted in between.
  watch_.add(path.parent(), "hold " + name, [this, name, reason](const DirectoryWatch::Change& change) {
    if (change.renewed && change.name == name) exposure_ = reason;
  });
  const auto status = status_at(AT_FDCWD, path);
  if (!status || real_path(path) != path.str())
    throw StaleView(fmt::format("{} changed while the sandbox was being set up. Try again", path));
  held_[path] = *status;
}

std::vector<HostPath> HostView::writable_directories() const {
  std::vector<HostPath> directories;
  for (const Mount& mount : shown_) {
    if (mount.writable) directories.push_back(mount.source);
  }
  return directories;
}

bool HostView::is_shown(const HostPath& path) const {
  return std::any_of(shown_.begin(), shown_.end(),
                     [&](const Mount& mount) { return path.is_within(mount.source); });
}

std::set<HostPath> HostView::hidden_under(const Policy& policy, const Locations& locations) {
  Policy read_only = policy;
  read_only.workspace_mode = WorkspaceMode::kReadOnly;
  read_only.mounts.clear();
  return HostView({read_only, locations}).hidden_;
}

std::string HostView::hidden_in_workspace() const {
  std::string patterns;
  for (const HostPath& path : hidden_) {
    if (path.is_within(workspace_) && !contains(path.str(), "\n"))
      patterns += as_pattern("/" + path.relative_to(workspace_).str()) + "\n";
  }
  return patterns;
}

std::optional<std::string> HostView::exposure() {
  try {
    if (!watch_.drain() && !exposure_) {
      matcher_->scan();
      for (const auto& [path, was] : held_) {
        if (!same_file(status_at(AT_FDCWD, path).value_or(FileStatus{}), was))
          exposure_ = path.str() + " was replaced on the host";
      }
      guard_->disturb();
    }
  } catch (const Error& error) {
    exposure_ = error.what();
  }
  return exposure_;
}

void HostView::refuse_if_stale() {
  if (stale())
    throw StaleView(
        "hidden or protected files keep changing while the sandbox starts. Run the command again");
}

bool HostView::stale() {
  return exposure() || guard_->disturbed() || hook_sources_.changed() || find_replaced_mount();
}

bool HostView::was_replaced(const HostPath& source) const {
  const auto held = held_.find(source);
  FileStatus now{};
  return held != held_.end() && (::lstat(source.str().c_str(), &now) < 0 || !same_file(now, held->second));
}

std::optional<HostPath> HostView::find_replaced_mount() const {
  for (const auto& [source, status] : held_) {
    if (was_replaced(source)) return source;
  }
  return std::nullopt;
}

std::vector<std::string> HostView::quarantine_new_paths(bool thorough) {
  return thorough || guard_->disturbed() ? guard_->inspect() : std::vector<std::string>();
}

std::optional<std::string> HostView::find_new_protected_path() {
  return guard_->disturbed() ? guard_->find_violation() : std::nullopt;
}

}  // namespace ironctl
