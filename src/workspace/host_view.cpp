#include "workspace/host_view.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"
#include "workspace/hook_directories.hpp"

namespace ironctl {
namespace {

constexpr size_t kMostNotes = 50;

bool is_below_any(const std::string& path, const std::set<std::string>& directories) {
  for (std::string directory = path; directory != "/";) {
    if (directories.contains(directory = absolute_path("..", directory))) return true;
  }
  return false;
}

// An empty file or directory, to mount over what is hidden.
std::string blank(const Locations& locations, bool directory) {
  const std::string path = locations.state + (directory ? "/blank-folder" : "/blank-file");
  if (!exists(path)) {
    make_private_dir(locations.state);
    directory ? make_dirs(path) : replace_file(path, "");
    check(::chmod(path.c_str(), directory ? 0555 : 0444), "set the mode of", path);
  }
  return real_path(path);
}

// FNV-1a, since the name must be the same in every release.
uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace

std::string prepare_package_cache(const Locations& locations, const std::string& workspace) {
  make_private_dir(locations.cache);
  const std::string path =
      fmt::format("{}/v1/{}-{:016x}", locations.cache, workspace.substr(workspace.rfind('/') + 1, 100),
                  stable_hash(workspace));
  make_dirs(path);
  if (::geteuid() == 0) {
    const FileStatus owner = status_of(open_dir(workspace));
    check(::chown(path.c_str(), owner.st_uid, owner.st_gid), "give the workspace's owner", path);
  }
  return real_path(path);
}

std::map<std::string, std::string> package_cache_variables() {
  const std::string cache(kGuestCache);
  return {{"XDG_CACHE_HOME", cache},
          {"npm_config_cache", cache + "/npm"},
          {"CARGO_HOME", cache + "/cargo"},
          {"GOMODCACHE", cache + "/go-mod"},
          {"GRADLE_USER_HOME", cache + "/gradle"}};
}

HostView::HostView(const Inputs& inputs) : workspace_(inputs.policy.workspace) {
  add_shown(inputs);
  mounts_ = shown_;
  // Before anything is watched, or making them would count as a change.
  const std::vector<std::string> own = own_directories_in_sight(inputs.locations);
  guard_.emplace(writable_directories(),
                 fmt::format("{}/quarantine/{}", inputs.locations.state, random_hex(6)), watch_);
  try {
    for (const ProtectedPath& path : protected_) guard_->protect(path);
    find_hidden(inputs.policy, own);
    add_covers(inputs.locations);
  } catch (const Error& error) {
    // Each of these paths was there a moment before.
    if (error.code() != ENOENT && error.code() != ENOTDIR) throw;
    throw Error(fmt::format("{}. It went while the sandbox was being set up. Try again", error.what()),
                ESTALE);
  }
  // It needs no masks or protection: what is denied was left out, and only `apply` brings anything back.
  if (!inputs.copy.empty()) mounts_.push_back({inputs.copy, workspace_, true});
  if (inputs.policy.package_cache) {
    const std::string cache = prepare_package_cache(inputs.locations, workspace_);
    mounts_.push_back({cache, std::string(kGuestCache), true});
    held_[cache] = status_of(open_dir(cache));
  }
  planned_ = true;
}

void HostView::add_covers(const Locations& locations) {
  // If a command could rename a directory, the next sandbox would look for these in the wrong place.
  pinned_ = guard_->to_pin();
  for (const std::string& path : hidden_) pin_way_to(path);
  for (const Mount& mount : shown_) pin_way_to(mount.source + "/");
  const std::set<std::string>& read_only = guard_->to_mount();
  const auto superseded = [&](const std::string& path) {
    return hidden_.contains(path) || is_below_any(path, hidden_) || is_below_any(path, read_only);
  };
  for (const std::string& path : pinned_) {
    if (!superseded(path) && !read_only.contains(path)) cover(path, path, true);
  }
  for (const std::string& path : read_only) {
    if (!superseded(path)) cover(path, path, false);
  }
  for (const std::string& path : hidden_) {
    if (!is_below_any(path, hidden_)) cover(path, blank(locations, is_directory(path)), false);
  }
}

void HostView::add_shown(const Inputs& inputs) {
  const Policy& policy = inputs.policy;
  shown_ = inputs.image_mounts;
  shown_.insert(shown_.end(), policy.mounts.begin(), policy.mounts.end());
  for (const std::string& path : policy.source_files) protected_.push_back({path});
  for (const std::string& path : inputs.programs) protected_.push_back({path});
  if (!workspace_.empty()) {
    const bool writable = policy.workspace_mode == WorkspaceMode::kReadWrite;
    if (inputs.copy.empty()) shown_.push_back({workspace_, workspace_, writable});
    const auto linked = find_linked_repository(workspace_, writable_directories());
    if (linked) {
      const auto in_place = [&](const Mount& mount) {
        return mount.source == mount.destination && is_within(linked->common_dir, mount.source);
      };
      if (std::none_of(shown_.begin(), shown_.end(), in_place))
        shown_.push_back({linked->common_dir, linked->common_dir, writable});
    }
    if (!writable_directories().empty()) add_protected_of_workspace(policy, linked);
  }
  for (const Mount& mount : shown_) {
    if (mount.immutable) continue;
    // The policy may be older than a command that swapped a directory on the way for a symlink.
    if (real_path(mount.source) != mount.source)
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
  hook_sources_ = std::move(hooks.sources);
}

std::vector<std::string> HostView::own_directories_in_sight(const Locations& own) const {
  std::vector<std::string> directories{own.store, own.state, own.cache, own.config};
  std::erase_if(directories,
                [this](const std::string& directory) { return !is_shown(real_path_so_far(directory)); });
  // Made now, or a command could make one and put a policy there.
  for (const std::string& directory : directories) make_dirs(directory);
  return directories;
}

void HostView::find_hidden(const Policy& policy, const std::vector<std::string>& own_directories) {
  std::vector<std::string> patterns = policy.deny_paths;
  // A pattern may also name a path as the sandbox sees it.
  for (const std::string& pattern : policy.deny_paths) {
    for (const Mount& mount : policy.mounts) {
      if (mount.source == mount.destination) continue;
      for (const std::string& tail : patterns_below(pattern, mount.destination))
        patterns.push_back(as_pattern(mount.source) + "/" + tail);
    }
  }
  for (const std::string& directory : own_directories) patterns.push_back(as_pattern(directory));
  const auto matters = [this](const std::string& directory) {
    return is_shown(directory) || std::any_of(shown_.begin(), shown_.end(), [&](const Mount& mount) {
             return is_within(mount.source, directory);
           });
  };
  const auto on_link = [this](const std::string& link) {
    if (!planned_) guard_->keep_link(link);
  };
  matcher_.emplace(
      patterns, watch_,
      DenyMatcher::Callbacks{matters, [this](const std::string& path) { on_denied(path); }, on_link});
  matcher_->scan();
}

void HostView::on_denied(const std::string& path) {
  if (planned_) {
    // A directory above it may have been replaced.
    if (held_.contains(path) && !same_file(status_at(AT_FDCWD, path).value_or(FileStatus{}), held_.at(path)))
      breach_ = path + " was replaced on the host";
    if (is_shown(path) && !hidden_.contains(path) && !is_below_any(path, hidden_))
      breach_ = fmt::format("the denied path {} appeared while the sandbox ran", path);
    return;
  }
  for (const Mount& mount : shown_) {
    if (is_within(mount.source, path))
      throw Error(fmt::format("{} is to be shown, but the denied path {} hides it. Remove one of the two",
                              mount.source, path));
  }
  if (is_shown(path)) hidden_.insert(path);
}

void HostView::pin_way_to(const std::string& path) {
  const std::vector<std::string> writable = writable_directories();
  for (std::string directory = path.substr(0, path.rfind('/')); directory.size() > 1;
       directory = absolute_path("..", directory)) {
    const auto holds_it = [&](const std::string& outer) {
      return outer != directory && is_within(directory, outer);
    };
    if (std::any_of(writable.begin(), writable.end(), holds_it)) pinned_.insert(directory);
  }
}

// Mounts `source` wherever the sandbox would see the host's `path`. A pin or a protection leaves the
// file the same, and is needed only in a writable mount.
void HostView::cover(const std::string& path, const std::string& source, bool writable) {
  for (const Mount& mount : shown_) {
    if (!is_within(path, mount.source) || (source == path && !mount.writable)) continue;
    const std::string place = absolute_path("./" + path.substr(mount.source.size()), mount.destination);
    const auto is_over = [&](const Mount& other) {
      return other.destination.size() > mount.destination.size() && is_within(place, other.destination);
    };
    if (std::any_of(shown_.begin(), shown_.end(), is_over)) continue;
    std::erase_if(mounts_, [&](const Mount& other) { return other.destination == place; });
    // If the host has just removed the file, this first mount fails. The mask's would create it anew.
    if (source != path) mounts_.push_back({path, place, false});
    mounts_.push_back({source, place, writable});
    hold(path);
  }
}

void HostView::hold(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  const std::string reason =
      fmt::format("{} was replaced on the host, which lifts the mount that hid or protected it", path);
  // Any renewal counts, even one that is undone: runsc may have mounted in between.
  watch_.add(absolute_path("..", path), "hold " + name,
             [this, name, reason](const DirectoryWatch::Change& change) {
               if (change.renewed && change.name == name) breach_ = reason;
             });
  const auto status = status_at(AT_FDCWD, path);
  if (!status || real_path(path) != path)
    throw Error(fmt::format("{} changed while the sandbox was being set up. Try again", path), ESTALE);
  held_[path] = *status;
}

std::vector<std::string> HostView::writable_directories() const {
  std::vector<std::string> directories;
  for (const Mount& mount : shown_) {
    if (mount.writable) directories.push_back(mount.source);
  }
  return directories;
}

bool HostView::is_shown(const std::string& path) const {
  return std::any_of(shown_.begin(), shown_.end(),
                     [&](const Mount& mount) { return is_within(path, mount.source); });
}

std::set<std::string> HostView::hidden_under(const Policy& policy, const Locations& locations) {
  Policy read_only = policy;
  read_only.workspace_mode = WorkspaceMode::kReadOnly;
  read_only.mounts.clear();
  read_only.package_cache = false;
  return HostView({read_only, locations}).hidden_;
}

std::string HostView::hidden_in_workspace() const {
  std::string patterns;
  for (const std::string& path : hidden_) {
    if (!workspace_.empty() && is_within(path, workspace_) && !contains(path, "\n"))
      patterns += as_pattern(path.substr(workspace_.size())) + "\n";
  }
  return patterns;
}

std::optional<std::string> HostView::breach() {
  try {
    if (!watch_.drain() && !breach_) {
      matcher_->scan();
      for (const auto& [path, was] : held_) {
        if (!same_file(status_at(AT_FDCWD, path).value_or(FileStatus{}), was))
          breach_ = path + " was replaced on the host";
      }
      guard_->disturb();
    }
  } catch (const Error& error) {
    breach_ = error.what();
  }
  return breach_;
}

void HostView::refuse_if_stale() {
  if (stale())
    throw Error("hidden or protected files keep changing while the sandbox starts. Run the command again",
                ESTALE);
}

bool HostView::stale() {
  const auto changed = [](const auto& held) {
    FileStatus now{};
    return ::lstat(held.first.c_str(), &now) < 0 || !same_file(now, held.second);
  };
  return breach() || guard_->disturbed() || hook_sources_.changed() ||
         std::any_of(held_.begin(), held_.end(), changed);
}

void HostView::quarantine_new_paths(bool thorough) {
  if (!thorough && !guard_->disturbed()) return;
  for (std::string& note : guard_->inspect()) {
    if (notes_.size() < kMostNotes) notes_.push_back(std::move(note));
  }
}

}  // namespace ironctl
