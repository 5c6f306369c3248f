#include "workspace/cover_keeper.hpp"

#include <algorithm>
#include <cstring>

#include "base/log.hpp"
#include "base/text.hpp"
#include "workspace/hook_directories.hpp"
#include "workspace/missing_files.hpp"

namespace ironctl {
namespace {

using Occasion = FileCheck::Occasion;

// Whether it is there, and is something that can be mounted over.
bool can_be_covered(const HostPath& path) {
  FileStatus status{};
  return ::lstat(path.str().c_str(), &status) == 0 ? !S_ISLNK(status.st_mode) : errno == EACCES;
}

bool is_within_any(const HostPath& path, const auto& directories) {
  return std::ranges::any_of(directories,
                             [&](const HostPath& directory) { return path.is_within(directory); });
}

}  // namespace

CoverKeeper::CoverKeeper(Options options)
    : options_(std::move(options)),
      guard_(view_.shown().writable_sources(), Quarantine(options_.locations.state), view_.watch(),
             [this](std::string note) { notes_.push_back(std::move(note)); }),
      own_versions_({.policy = options_.policy,
                     .directory = options_.bundle,
                     .quarantine = Quarantine(options_.locations.state),
                     .is_hidden = [this](const HostPath& path) { return view_.hidden().hides(path); },
                     .on_note = [this](std::string note) { notes_.push_back(std::move(note)); }}),
      host_locks_(view_.shown().writable_sources()) {
  find_protected(false);
  protect_all();
  for (const Mount& mount : options_.policy.mounts) {
    if (is_directory(mount.source)) continue;
    view_.watch().add(mount.source.parent(), mount.source.name(), "mount",
                      [this](const DirectoryWatch::Change& /*change*/) { covers_in_doubt_ = true; });
  }
}

// While commands run, only hooks are looked for again: a submodule that one is just cloning must be left
// alone.
void CoverKeeper::find_protected(bool only_hooks) {
  const HostPath& workspace = options_.policy.workspace;
  std::vector<ProtectedPath> paths = only_hooks ? protected_ : std::vector<ProtectedPath>();
  const auto add = [&](const std::vector<ProtectedPath>& more) {
    paths.insert(paths.end(), more.begin(), more.end());
  };
  FileStamps sources;
  if (!only_hooks) {
    for (const std::string& path : view_.own_files()) paths.push_back({path});
  }
  if (!workspace.empty() && !view_.shown().writable_sources().empty()) {
    if (!only_hooks) add(protected_in_workspace(workspace, &sources));
    if (const auto& linked = view_.linked_repository(); linked && !only_hooks)
      add(protected_in_git_dir(linked->common_dir, &sources));
    HookDirectories hooks = find_hook_directories(HostGit::out_of_reach(options_.policy), workspace);
    for (const std::string& directory : hooks.directories) add(protected_in_hook_directory(directory));
    hook_sources_ = std::move(hooks.sources);
  }
  if (!only_hooks) protected_sources_ = std::move(sources);
  has_old_hooks_ = only_hooks;
  protected_ = std::move(paths);
}

void CoverKeeper::protect_all() {
  for (const ProtectedPath& path : protected_) guard_.protect(path);
  for (const std::string& link : view_.hidden().links()) guard_.keep_link(link);
  covers_in_doubt_ = true;
}

FileEvents CoverKeeper::read_events() {
  try {
    events_lost_ = !view_.watch().drain() || events_lost_;
  } catch (const Error& error) {
    log(LogLevel::kWarning, "the host's files will be searched again", error);
    events_lost_ = true;
  }
  if (events_lost_ || mask_in_doubt_ || !view_.hidden().undecided().empty()) return FileEvents::kAtHiddenPath;
  return covers_in_doubt_ || guard_.disturbed() ? FileEvents::kSome : FileEvents::kNone;
}

std::optional<Clock::time_point> CoverKeeper::next_check() const {
  return relay_ ? relay_->next_due() : std::nullopt;
}

FileNews CoverKeeper::check(const FileCheck& check) {
  read_events();
  FileNews news;
  if (check.occasion == Occasion::kSandboxEnd) {
    if (check.active) guard_.review({.lost_track = true});
  } else {
    prepare(check);
    // A command that never rests is looked at again after the next event.
    constexpr int kMostRounds = 10;
    Touches touches;
    int rounds = 1;
    for (; settle(check, touches, news); ++rounds) {
      if (rounds < kMostRounds) continue;
      if (covers_in_doubt_ || mask_in_doubt_ || !view_.hidden().undecided().empty())
        throw Error(
            "hidden or protected files keep changing while they are being covered. Run the command again");
      touches.may_lag = true;
      guard_.review(touches);
      guard_.disturb();
      break;
    }
    if (rounds < kMostRounds) guard_.confirm();
  }
  if (!check.commands_running) guard_.tidy_up();
  own_versions_.synchronise(check.occasion == Occasion::kCommandStart ||
                            check.occasion >= Occasion::kCommandEnd);
  if (check.occasion == Occasion::kCommandStart) follow_quarantine();
  // At the boot there is nobody to tell yet.
  if (check.occasion != Occasion::kBoot) news.notes = std::exchange(notes_, {});
  return news;
}

void CoverKeeper::follow_quarantine() {
  if (!options_.policy.has_live_workspace()) return;
  std::vector<Quarantine::Item> items = Quarantine(options_.locations.state).list();
  own_versions_.take_up_held(items);
  std::erase_if(
      items, [&](const Quarantine::Item& item) { return own_versions_.stands_in_for(HostPath(item.path)); });
  const HostPath& workspace = options_.policy.workspace;
  const auto& linked = view_.linked_repository();
  const std::string index = (linked ? linked->git_dir : workspace.str() + "/.git") + "/index";
  for (std::string& note : notes_on_missing_files(items, workspace, index)) notes_.push_back(std::move(note));
}

// Looks for what no event reports.
void CoverKeeper::prepare(const FileCheck& check) {
  HiddenPaths& hidden = view_.hidden();
  const bool is_start = check.occasion == Occasion::kCommandStart;
  const bool is_due = is_start || check.occasion == Occasion::kInterval;
  if (events_lost_ || (!hidden.walk().is_watching_all() && is_due)) hidden.search_again();
  if (std::exchange(events_lost_, false)) {
    guard_.disturb();
    covers_in_doubt_ = true;
  }
  if (is_start && !check.active) hidden.release();
  if (is_due && !view_.shown().writable_sources().empty()) {
    std::map<HostPath, std::string> locked = host_locks_.find();
    for (const auto& [path, holder] : locked) {
      if ((!is_start && locked_.contains(path)) || hidden.hides(path) || path.str().ends_with("-wal") ||
          path.str().ends_with("-shm"))
        continue;
      notes_.push_back(
          fmt::format("{} is read-only in the sandbox, because {} on the host has locked it. Locks do not "
                      "reach into a sandbox, so a write could damage it. To write it, stop that "
                      "program, or run it in the sandbox too",
                      path, holder));
    }
    locked_ = std::move(locked);
  }
}

bool CoverKeeper::settle(const FileCheck& check, Touches& touches, FileNews& news) {
  HiddenPaths& hidden = view_.hidden();
  const bool is_start = check.occasion <= Occasion::kCommandStart;
  const bool has_events = read_events() != FileEvents::kNone;
  const std::vector<HostPath> unexplained = guard_.unexplained();
  touches.may_lag = check.active;
  if (check.active && (has_events || !unexplained.empty() || check.occasion != Occasion::kInterval)) {
    touches.add(ask({.found = in_guest(unexplained)}));
    // The directories of these may have no watch on the host.
    if (!hidden.walk().is_watching_all() && !touches.by_path.empty()) hidden.search_again();
    read_events();
    if (!hidden.undecided().empty()) touches.add(ask({.found = in_guest(hidden.undecided())}));
  }
  // A directory above it may have been replaced.
  mask_in_doubt_ = mask_in_doubt_ || std::ranges::any_of(hidden.undecided(), [&](const HostPath& path) {
                     return hidden.hides(path);
                   });

  if (guard_.disturbed() || guard_is_outdated_ || !touches.by_path.empty() || touches.lost_track) {
    guard_is_outdated_ = true;
    if (guard_.review(touches)) protect_all();
  }
  const bool has_new_configs = check.active && guard_.adopt_configs(check.commands_running);
  hidden.decide(touches);
  const bool list_is_outdated =
      is_start && (has_old_hooks_ || protected_sources_.changed() || hook_sources_.changed());
  if (list_is_outdated || (is_start && guard_is_outdated_ && !check.active)) {
    if (list_is_outdated) find_protected(false);
    if (!check.active) guard_.reset();
    protect_all();
    guard_is_outdated_ = check.active;
  } else if (hook_sources_.changed()) {
    try {
      find_protected(true);
      protect_all();
    } catch (const Error& error) {
      // The user may be in the middle of editing them. The next command is refused if they stay so.
      log(LogLevel::kInfo, "git's settings cannot be read just now", error);
    }
  }

  CoverWishes wishes = make_wishes();
  std::vector<wire::Cover> covers = plan_covers(view_.shown(), wishes);
  wire::FileReply reply;
  Touches later;
  if (covers != covers_ || covers_in_doubt_ || mask_in_doubt_) {
    covers_in_doubt_ = mask_in_doubt_ = false;
    for (const wire::Cover& cover : covers) {
      const std::optional<HostPath> path = view_.shown().to_host(GuestPath(cover.path));
      bool& in_doubt = wishes.hidden.empty() ? covers_in_doubt_ : mask_in_doubt_;
      // Any renewal counts, even one that is undone: gVisor may have dropped the mount in between.
      const auto listener = [&in_doubt](const DirectoryWatch::Change& change) {
        in_doubt = in_doubt || change.renewed;
      };
      if (path) view_.watch().add(path->parent(), path->name(), "cover", listener);
    }
    wishes_ = std::move(wishes);
    covers_ = std::move(covers);
    wire::WatchList watch = make_watch_list();
    watched_ = {watch.directories.begin(), watch.directories.end()};
    later = ask({.covers = covers_, .watch = std::move(watch)}, &reply);
  } else if (hidden.has_patterns() && (is_start || check.occasion == Occasion::kInterval)) {
    // Or a match in a directory that the host has made since would always count as read.
    std::vector<std::string> fresh = make_watch_list().directories;
    std::erase_if(fresh, [&](const std::string& directory) { return !watched_.insert(directory).second; });
    if (!fresh.empty()) later = ask({.watch_too = std::move(fresh)});
  }
  touches.add(later);
  if (check.active && !news.exposure) find_exposure(touches, reply, news);
  for (const auto& [path, code] : reply.failed) {
    // An event will tell when there is something to cover again.
    if (code == ENOENT || code == ENOTDIR || options_.staged.contains(GuestPath(path))) continue;
    covers_in_doubt_ = true;
    if (code != ELOOP && code != ESTALE)
      throw os_error(static_cast<int>(code), "hide or protect", quote(path));
  }
  if (check.active) later.add(announce_saves(check.occasion == Occasion::kCommandEnd));
  if (!check.active && relay_) relay_->take_due();
  touches = std::move(later);
  return has_new_configs || covers_in_doubt_ || !touches.by_path.empty() || !hidden.undecided().empty() ||
         !guard_.unexplained().empty();
}

Touches CoverKeeper::ask(const wire::FileRequest& request, wire::FileReply* whole) {
  wire::FileReply reply = options_.ask_init(request);
  Touches touches{.lost_track = reply.lost_track};
  for (const auto& [path, how] : reply.touched) {
    if (const auto on_host = view_.shown().to_host(GuestPath(path))) touches.by_path[*on_host] |= how;
  }
  if (whole != nullptr) *whole = std::move(reply);
  return touches;
}

CoverWishes CoverKeeper::make_wishes() {
  using Outflow = OwnVersions::Outflow;
  CoverWishes wishes{
      .pinned = guard_.to_pin(), .staged = options_.staged, .pins_root = options_.policy.writable_root};
  std::ranges::copy_if(view_.hidden().paths(), std::inserter(wishes.hidden, wishes.hidden.end()),
                       can_be_covered);
  std::set<HostPath> own;
  const auto provide = [&](const HostPath& path, const ProtectedPath& rule, Outflow outflow) {
    const std::optional<std::string> name = own_versions_.provide(path, rule, outflow);
    if (name) wishes.own_versions[*own.insert(path).first] = *name;
    return name.has_value();
  };
  const std::map<HostPath, ProtectedPath> to_cover = guard_.to_cover();
  for (const auto& entry : to_cover) {
    const auto& [path, rule] = entry;
    if (view_.hidden().hides(path) || is_within_any(path, own) || is_within_any(path, wishes.read_only))
      continue;
    // A mount in it would have no place, and one of it would be written around it.
    const auto is_in_it = [&](const Mount& mount) {
      return mount.source.is_within(entry.first) || mount.destination.is_within(same_in_guest(entry.first));
    };
    if (rule.handling == ProtectedPath::Handling::kReadOnly ||
        std::ranges::any_of(view_.shown().all(), is_in_it) || !provide(path, rule, Outflow::kProtected))
      wishes.read_only.insert(path);
  }
  for (const Mount& mount : options_.policy.mounts) {
    if (view_.was_replaced(mount.source) && can_stand_in_for(mount.source))
      provide(mount.source, {}, mount.writable ? Outflow::kWrittenBack : Outflow::kDropped);
  }
  own_versions_.keep_only(own);
  for (const auto& [path, holder] : locked_) {
    if (!own.contains(path) && can_be_covered(path)) wishes.read_only.insert(path);
  }
  return wishes;
}

bool CoverKeeper::can_stand_in_for(const HostPath& source) const {
  const auto is_it = [&](const Mount& mount) { return mount.source == source; };
  FileStatus status{};
  return std::ranges::any_of(options_.policy.mounts, is_it) && ::lstat(source.str().c_str(), &status) == 0 &&
         S_ISREG(status.st_mode) && static_cast<size_t>(status.st_size) <= kSmallTreeBytes &&
         !guard_.to_cover().contains(source);
}

std::vector<std::string> CoverKeeper::in_guest(const auto& paths) const {
  std::vector<std::string> places;
  for (const auto& path : paths) {
    for (const ShownMounts::Place& place : view_.shown().places_of(HostPath(path)))
      places.push_back(place.path.str());
  }
  return places;
}

// What commands do in a version of their own is not to be reported as if it were done to the host's.
wire::WatchList CoverKeeper::make_watch_list() const {
  std::vector<HostPath> own;
  own.reserve(wishes_.own_versions.size());
  for (const auto& [path, name] : wishes_.own_versions) own.push_back(path);
  std::vector<HostPath> guarded = guard_.paths();
  std::erase_if(guarded, [&](const HostPath& path) { return is_within_any(path.parent(), own); });
  const DenyWalk& walk = view_.hidden().walk();
  std::vector<HostPath> directories(walk.directories().begin(), walk.directories().end());
  if (relay_)
    directories.insert(directories.end(), relay_->directories().begin(), relay_->directories().end());
  std::erase_if(directories, [&](const HostPath& path) { return is_within_any(path, own); });
  const std::set<std::string> names = walk.last_parts();
  return {in_guest(guarded), {names.begin(), names.end()}, in_guest(directories)};
}

void CoverKeeper::find_exposure(const Touches& touches, const wire::FileReply& reply, FileNews& news) const {
  std::set<HostPath> unobserved;
  for (const std::string& place : reply.unobserved) {
    if (const auto path = view_.shown().to_host(GuestPath(place))) unobserved.insert(*path);
  }
  for (const std::string& place : reply.made) {
    const auto path = view_.shown().to_host(GuestPath(place));
    FileStatus status{};
    // Through a second name, it can be read with no event.
    if (path && (touches.lost_track || (::lstat(path->str().c_str(), &status) == 0 &&
                                        S_ISREG(status.st_mode) && status.st_nlink > 1)))
      unobserved.insert(*path);
  }
  for (const HostPath& path : view_.hidden().paths()) {
    const uint32_t how = touches.at(path);
    FileStatus status{};
    if ((how == 0 && !unobserved.contains(path)) ||
        ((how & wire::kCreated) != 0 && ::lstat(path.str().c_str(), &status) == 0 && S_ISDIR(status.st_mode)))
      continue;
    news.exposure = fmt::format(
        "the hidden path {} appeared or was replaced on the host, and a command may have read it", path);
    return;
  }
}

void CoverKeeper::start_relay(std::chrono::milliseconds missed) {
  if (relay_ || !options_.policy.has_live_workspace()) return;
  if (!relay_.emplace(options_.policy.workspace, view_.watch(), missed).is_watching_all()) {
    notes_.emplace_back(
        "the workspace has too many directories to watch, so a watcher in the sandbox misses the host's "
        "changes in the deepest. Let it poll, or raise the sysctl fs.inotify.max_user_watches");
  }
  covers_in_doubt_ = true;
}

Touches CoverKeeper::announce_saves(bool command_ended) {
  std::vector<HostPath> due = relay_ ? relay_->take_due() : std::vector<HostPath>();
  // The init's announcement would pass for a command's write.
  std::erase_if(
      due, [this, guarded = due.empty() ? std::vector<HostPath>() : guard_.paths()](const HostPath& path) {
        return view_.hidden().is_match(path) || is_within_any(path, guarded) ||
               std::ranges::any_of(guarded, [&](const HostPath& inner) { return inner.is_within(path); });
      });
  const bool follows_directories = relay_ || view_.hidden().has_patterns();
  if (due.empty() && !(command_ended && follows_directories)) return {};
  return ask({.announce = in_guest(due), .command_ended = command_ended});
}

std::optional<std::string> CoverKeeper::explain(std::string_view complaint) const {
  const HostPath& workspace = options_.policy.workspace;
  HostPath best;
  std::string note;
  const auto consider = [&](const HostPath& path, std::string_view cause) {
    const std::string name = path.is_within(workspace) ? path.relative_to(workspace).str() : path.str();
    if (name.empty() || path.str().size() <= best.str().size() || !contains(complaint, name)) return;
    best = path;
    note = fmt::format("{} {}", path, cause);
  };
  for (const HostPath& path : wishes_.hidden)
    consider(path, "is hidden by a deny path, so it looks empty and cannot be changed");
  if (contains(complaint, "ermission denied")) return best.empty() ? std::nullopt : std::optional(note);
  for (const HostPath& path : wishes_.read_only) {
    if (!locked_.contains(path)) {
      consider(
          path,
          "is protected, as the host would run or obey it, so commands cannot change it. A person can do "
          "that on the host, and with --workspace-mode copy a command can");
    }
  }
  for (const auto& [path, name] : wishes_.own_versions)
    consider(path,
             "is a mount point, so it can be written in place but not replaced or removed. Write to it with "
             "`>`, or let a person do this on the host");
  for (const HostPath& path : wishes_.pinned) {
    consider(
        path,
        path.parent().name() == "worktrees" && exists(path / RelPath("gitdir"))
            ? "holds a worktree's protected files, so it cannot be removed. Once the worktree's own "
              "directory is "
              "gone, a person can finish with `git worktree prune` on the host"
            : "holds protected files, so it cannot be renamed or removed. A person can do that on the host");
  }
  return best.empty() ? std::nullopt : std::optional(note);
}

}  // namespace ironctl
