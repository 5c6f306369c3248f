#include "workspace/guard.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "workspace/git.hpp"
#include "workspace/tree_copy.hpp"

namespace ironctl {
namespace {

using Exemption = ProtectedPath::Exemption;

// The kernel follows no more.
constexpr int kMostLinks = 40;
constexpr int kStep = O_PATH | O_DIRECTORY | O_NOFOLLOW;

// A command could otherwise keep a file from the quarantine by taking the permissions from its directory.
void grant_owner(const Fd& directory, mode_t needed) {
  const mode_t mode = status_of(directory).st_mode;
  if ((mode & needed) != needed) ::chmod(path_of(directory).c_str(), (mode | needed) & 07777);
}

// A command that still runs can take them away again at any moment.
void with_access(const Fd& directory, const std::function<void()>& step) {
  for (int attempts = 5;; --attempts) {
    grant_owner(directory, S_IRWXU);
    try {
      return step();
    } catch (const Error& error) {
      if (error.code() != EACCES || attempts == 1) throw;
    }
  }
}

// Between disks that takes a copy, which is kept only if it is whole.
void move_out(const Fd& parent, const std::string& name, const std::string& place) {
  uint64_t budget = 256 * kMiB;
  bool renamed = false;
  with_access(parent, [&] {
    if (const Fd directory(::openat(parent.get(), name.c_str(), kStep | O_CLOEXEC)); directory)
      grant_owner(directory, S_IRWXU);
    renamed = ::renameat(parent.get(), name.c_str(), AT_FDCWD, place.c_str()) == 0;
    try {
      if (!renamed) copy_inert(parent.get(), name, AT_FDCWD, place, budget);
    } catch (const Error&) {
      remove_tree(AT_FDCWD, place);
      throw;
    }
  });
  if (!renamed) with_access(parent, [&] { remove_tree(parent.get(), name); });
}

// Nothing unless it is a small plain file that can be read.
std::optional<std::string> read_git_config(const Fd& parent, const std::string& name) {
  const Fd file(::openat(parent.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file || !S_ISREG(status_of(file).st_mode) || static_cast<uint64_t>(status_of(file).st_size) >= kMiB)
    return std::nullopt;
  return read_to_end(file.get(), name);
}

// The path with its first symlink replaced by what that says. Nothing if it has none.
std::optional<std::string> past_first_link(const std::string& path) {
  std::string so_far;
  for (const std::string& name : split(path, '/')) {
    const std::string directory = so_far;
    so_far += "/" + name;
    FileStatus status{};
    if (::lstat(so_far.c_str(), &status) < 0) break;
    if (S_ISLNK(status.st_mode))
      return absolute_path(read_link(AT_FDCWD, so_far) + path.substr(so_far.size()), directory);
  }
  return std::nullopt;
}

}  // namespace

Guard::Stop Guard::walk(const Watched& watched) {
  Stop stop{open_at(AT_FDCWD, watched.root, O_PATH | O_DIRECTORY), 0, watched.root, {}};
  for (;; ++stop.depth) {
    const std::string& name = watched.names[stop.depth];
    stop.path = stop.path / RelPath(name);
    grant_owner(stop.parent, S_IRUSR | S_IXUSR);
    watch_.add(path_of(stop.parent), "guard " + name, [this, name](const DirectoryWatch::Change& change) {
      disturbed_ = disturbed_ || change.name == name;
    });
    stop.status = status_at(stop.parent.get(), name);
    if (!stop.status || !S_ISDIR(stop.status->st_mode) || stop.depth + 1 == watched.names.size()) return stop;
    stop.parent = open_at(stop.parent.get(), name, kStep);
  }
}

void Guard::protect(const ProtectedPath& wanted) {
  if (writable_.empty()) return;
  std::string path = absolute_path(wanted.path, "/");
  keep({path, wanted.exemption});
  // One link at a time, as keep() restores the permissions of the directories up to it.
  for (int links = 0; links < kMostLinks; ++links) {
    const std::optional<std::string> onward = past_first_link(path);
    if (!onward) break;
    path = *onward;
    keep({path, wanted.exemption});
  }
  if (path == wanted.path) return;
  // A ".." that follows a symlink leads elsewhere than it seems to.
  for (const std::string& step : links_and_end_of(wanted.path)) {
    if (step != path) keep({step, wanted.exemption});
  }
}

void Guard::keep(const ProtectedPath& wanted) {
  const HostPath path(wanted.path);
  const auto root = std::find_if(writable_.begin(), writable_.end(), [&](const HostPath& shown) {
    return path == shown || (path.is_within(shown) && is_directory(shown));
  });
  if (root == writable_.end()) return;
  if (*root == path) {
    to_mount_.insert(path);
    return;
  }
  Watched watched{*root, path.relative_to(*root).names(), wanted.exemption, {}};
  const Stop stop = walk(watched);
  if (stop.status) {
    for (HostPath above = stop.path.parent(); above != *root; above = above.parent()) to_pin_.insert(above);
    if (!S_ISLNK(stop.status->st_mode)) {
      to_mount_.insert(stop.path);
      return;
    }
    watched.link = {stop.depth, read_link(stop.parent.get(), watched.names[stop.depth])};
  } else if (stop.depth > 0 && watched.names[0] == ".git") {
    to_pin_.insert(*root / RelPath(".git"));
  }
  watched_.push_back(std::move(watched));
}

std::vector<std::string> Guard::inspect() {
  disturbed_ = false;
  std::vector<std::string> notes;
  for (const Watched& watched : watched_) {
    // A running command may be changing the very directories, so one failure proves nothing.
    for (int attempts = 3; attempts > 0;) {
      try {
        if (const auto stop = find_violation(watched)) repair(watched, *stop, notes);
        attempts = 0;
      } catch (const Error& error) {
        if (--attempts == 0)
          notes.push_back(
              fmt::format("the protected path {} could not be checked, so look at it yourself: {}",
                          join(watched.names, "/"), error.what()));
      }
    }
  }
  return notes;
}

std::optional<std::string> Guard::find_violation() {
  for (const Watched& watched : watched_) {
    try {
      if (const auto stop = find_violation(watched)) return stop->path.str();
    } catch (const Error& error) {
      return fmt::format("{}/{} ({})", watched.root, join(watched.names, "/"), error.what());
    }
  }
  disturbed_ = false;
  return std::nullopt;
}

std::optional<Guard::Stop> Guard::find_violation(const Watched& watched) {
  Watched up_to_link = watched;
  if (watched.link) up_to_link.names.resize(watched.link->first + 1);
  Stop stop = walk(up_to_link);
  const std::string& name = watched.names[stop.depth];
  const mode_t mode = stop.status ? stop.status->st_mode : 0;
  bool allowed = false;
  if (watched.link) {
    allowed = S_ISLNK(mode) && read_link(stop.parent.get(), name) == watched.link->second;
  } else if (!stop.status) {
    allowed = true;
  } else if (stop.depth + 1 < watched.names.size()) {
    // A plain file in the middle of the path leads nowhere, except that git follows one named .git.
    allowed = !S_ISLNK(mode) && name != ".git";
  } else if (watched.exemption == Exemption::kSampleHooks && S_ISDIR(mode)) {
    allowed = active_hooks(open_at(stop.parent.get(), name, kStep)).empty();
  } else if (watched.exemption == Exemption::kPlainGitConfig && S_ISREG(mode)) {
    const auto config = read_git_config(stop.parent, name);
    // Through a second name, a later command could write it although it is mounted read-only.
    allowed = config && harmless_git_config(*config) == *config && stop.status->st_nlink <= 1;
  }
  return allowed ? std::nullopt : std::optional(std::move(stop));
}

void Guard::repair(const Watched& watched, const Stop& stop, std::vector<std::string>& notes) {
  const std::string& name = watched.names[stop.depth];
  const mode_t mode = stop.status ? stop.status->st_mode : 0;
  const bool arrived = !watched.link && stop.depth + 1 == watched.names.size();
  if (arrived && watched.exemption == Exemption::kSampleHooks && S_ISDIR(mode)) {
    const Fd hooks = open_at(stop.parent.get(), name, kStep);
    for (const std::string& hook : active_hooks(hooks))
      notes.push_back(move_away(hooks, hook, stop.path / RelPath(hook)));
  } else if (arrived && watched.exemption == Exemption::kPlainGitConfig && S_ISREG(mode)) {
    repair_config(stop, name, notes);
  } else if (stop.status) {
    notes.push_back(move_away(stop.parent, name, stop.path));
  }
  if (!watched.link || stop.depth != watched.link->first) return;
  grant_owner(stop.parent, S_IRWXU);
  check(::symlinkat(watched.link->second.c_str(), stop.parent.get(), name.c_str()), "restore",
        stop.path.str());
  notes.push_back(fmt::format("the protected symlink {} was put back", stop.path));
}

std::vector<std::string> Guard::active_hooks(const Fd& hooks) {
  grant_owner(hooks, S_IRUSR | S_IXUSR);
  watch_.add(path_of(hooks), "hooks",
             [this](const DirectoryWatch::Change& /*change*/) { disturbed_ = true; });
  std::vector<std::string> names = list_dir(hooks.get());
  std::erase_if(names, [](const std::string& name) { return name.ends_with(".sample"); });
  return names;
}

void Guard::repair_config(const Stop& stop, const std::string& name, std::vector<std::string>& notes) {
  const std::string harmless = harmless_git_config(read_git_config(stop.parent, name).value_or(""));
  notes.push_back(move_away(stop.parent, name, stop.path) + "; its harmless settings were kept");
  Fd fresh;
  with_access(stop.parent,
              [&] { fresh = open_at(stop.parent.get(), name, O_WRONLY | O_CREAT | O_EXCL, 0644); });
  write_all(fresh.get(), harmless, stop.path.str());
  if (::geteuid() == 0)
    check(::fchown(fresh.get(), stop.status->st_uid, stop.status->st_gid), "give back", stop.path.str());
}

std::string Guard::move_away(const Fd& parent, const std::string& name, const std::string& path) {
  // Renamed in place first: that alone makes it harmless, whatever goes wrong afterwards.
  const std::string aside = "ironctl-quarantined-" + random_hex(6);
  with_access(parent, [&] {
    check(::renameat(parent.get(), name.c_str(), parent.get(), aside.c_str()), "move", path);
  });
  const std::string place = fmt::format("{}/{}-{}", quarantine_, ++moved_, name.substr(0, 200));
  try {
    make_dirs(quarantine_);
    move_out(parent, aside, place);
  } catch (const Error& error) {
    return fmt::format("{} is protected. It could not be moved to the quarantine ({}), and was renamed to {}",
                       path, error.what(), aside);
  }
  return fmt::format("{} is protected, as the host would run or obey it, and was moved to the quarantine: {}",
                     path, place);
}

}  // namespace ironctl
