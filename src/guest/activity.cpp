#include "guest/activity.hpp"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "guest/identity.hpp"
#include "guest/lineage.hpp"

namespace ironctl::guest {
namespace {

constexpr uint32_t kArrival = IN_CREATE | IN_MOVED_TO;
constexpr uint32_t kChange = IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM;
constexpr uint32_t kWatchFlags = kArrival | kChange | IN_ONLYDIR | IN_DONT_FOLLOW | IN_MASK_ADD;

constexpr size_t kWatchedAtOnce = 128;
constexpr size_t kWatchedInBacklog = 64;
constexpr size_t kMostRemembered = 50'000;
constexpr size_t kMostReportedBytes = 2 << 20;

// Whether any directory above the path is in the set.
bool has_ancestor_in(std::string_view path, const std::set<std::string, std::less<>>& directories) {
  for (size_t end = path.rfind('/'); end > 0 && end != std::string::npos; end = path.rfind('/', end - 1)) {
    if (directories.contains(path.substr(0, end))) return true;
  }
  return false;
}

}  // namespace

Activity::Activity(const wire::Setup& setup)
    : setup_(setup), inotify_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

void Activity::follow(wire::WatchList list) {
  has_processes_ = !all_processes().empty();
  guarded_ = {list.guarded.begin(), list.guarded.end()};
  above_guarded_.clear();
  for (const std::string& path : guarded_) {
    for (size_t end = path.rfind('/'); end > 0; end = path.rfind('/', end - 1))
      above_guarded_.insert(path.substr(0, end));
  }
  names_ = std::move(list.names);
  follows_directories_ = !list.directories.empty();
  for (const std::string& directory : above_guarded_) add_watch(directory);
  listed_.clear();
  for (size_t i = 0; i < list.directories.size(); ++i) {
    i < kWatchedAtOnce ? void(add_watch(list.directories[i])) : listed_.push_back(list.directories[i]);
  }
  has_processes_ = true;
}

void Activity::follow_too(const std::vector<std::string>& directories) {
  listed_.insert(listed_.end(), directories.begin(), directories.end());
}

void Activity::watch_directory(const std::string& path) {
  if (is_guarded(path)) add_watch(path);
}

bool Activity::add_watch(const std::string& path) {
  const int id =
      ::inotify_add_watch(inotify_.get(), path.c_str(), kWatchFlags | (names_.empty() ? 0 : IN_OPEN));
  if (id < 0) {
    lost_track_ = lost_track_ || (errno != ENOENT && errno != ENOTDIR && errno != ELOOP && is_guarded(path));
    return false;
  }
  // The host may be that late in asking about something that happened just before.
  constexpr std::chrono::seconds kHostsDelay{1};
  if (Watch& watch = watches_[id]; watch.path != path)
    watch = {path, Clock::now() + kHostsDelay * static_cast<int>(has_processes_)};
  return true;
}

void Activity::watch_guarded_below(const std::string& directory) {
  const auto watch_each = [&](const auto& paths) {
    for (auto path = paths.lower_bound(directory); path != paths.end() && path->starts_with(directory);
         ++path) {
      if (path->size() == directory.size() || (*path)[directory.size()] == '/') add_watch(*path);
    }
  };
  watch_each(above_guarded_);
  watch_each(guarded_);
}

void Activity::collect() {
  alignas(inotify_event) std::array<char, 16384> buffer;
  // Against commands that make events faster than they can be read.
  constexpr int kMostReads = 1024;
  int reads = 0;
  for (ssize_t size = 0; (size = ::read(inotify_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(&buffer.at(at));
      at += static_cast<ssize_t>(sizeof *event + event->len);
      lost_track_ = lost_track_ || (event->mask & IN_Q_OVERFLOW) != 0;
      if ((event->mask & IN_IGNORED) != 0) watches_.erase(event->wd);
      const bool is_directory = (event->mask & IN_ISDIR) != 0;
      const uint32_t how = (event->mask & kArrival) != 0  ? wire::kCreated
                           : (event->mask & kChange) != 0 ? wire::kModified
                                                          : wire::kOpened;
      // A directory's mode and times say nothing of what is in it.
      if (is_directory && (event->mask & (IN_ATTRIB | IN_MODIFY)) != 0) continue;
      if (event->len > 0 && event->name[0] != '\0' && watches_.contains(event->wd))
        record(watches_.at(event->wd).path + "/" + event->name, how, is_directory);
    }
    if (++reads < kMostReads) continue;
    lost_track_ = true;
    break;
  }
  for (size_t count = 0; count < kWatchedInBacklog && has_backlog(); ++count) {
    const bool is_new = listed_.empty();
    std::deque<std::string>& backlog = is_new ? to_list_ : listed_;
    const std::string directory = std::move(backlog.front());
    backlog.pop_front();
    // Each watch keeps a descriptor open on the host.
    if (watches_.size() < 2 * wire::kMostWatchedInGuest && add_watch(directory) && is_new)
      list_new_directory(directory);
  }
}

// What is in it came before the watch did.
void Activity::list_new_directory(const std::string& directory) {
  std::vector<std::pair<std::string, bool>> entries;
  {
    const ActingAs user(setup_, setup_.command_uid);
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(directory.c_str()), ::closedir);
    if (!listing) return;
    while (const dirent* entry = ::readdir(listing.get())) {
      const std::string name = entry->d_name;
      if (name != "." && name != "..") entries.emplace_back(directory + "/" + name, entry->d_type == DT_DIR);
    }
  }
  unwatched_.erase(directory);
  for (const auto& [path, is_directory] : entries) {
    // The host knows of these from their directory, and may have taken one for the user's since.
    if (!is_guarded(path)) record(path, wire::kCreated, is_directory);
  }
}

void Activity::record(const std::string& path, uint32_t how, bool is_directory) {
  const bool guarded = is_guarded(path);
  if (how != wire::kOpened && follows_directories_) {
    if (last_change_.size() >= kMostRemembered) last_change_.clear();
    last_change_[std::hash<std::string>()(path)] = std::chrono::system_clock::now();
  }
  if (how == wire::kCreated && is_directory) {
    if (guarded) watch_guarded_below(path);
    if (follows_directories_ && unwatched_.size() < kMostRemembered && unwatched_.insert(path).second)
      to_list_.push_back(path);
  }
  const char* name = path.c_str() + path.rfind('/') + 1;
  const auto matches = [&](const std::string& glob) { return ::fnmatch(glob.c_str(), name, 0) == 0; };
  if (!(guarded && how != wire::kOpened) && std::ranges::none_of(names_, matches)) return;
  if (!touched_.contains(path)) touched_bytes_ += path.size() + 2 * sizeof(uint64_t);
  touched_bytes_ > kMostReportedBytes ? void(lost_track_ = true) : void(touched_[path] |= how);
  has_changes_ = has_changes_ || how != wire::kOpened;
}

void Activity::take(wire::FileReply& reply) {
  reply.touched = std::exchange(touched_, {});
  reply.lost_track = std::exchange(lost_track_, false) || !inotify_;
  touched_bytes_ = 0;
  has_changes_ = false;
}

bool Activity::is_guarded(const std::string& path) const {
  return guarded_.contains(path) || above_guarded_.contains(path) || has_ancestor_in(path, guarded_);
}

bool Activity::is_observed(const std::string& path) const {
  const std::string directory = path.substr(0, path.rfind('/'));
  // The same directory gets the same id, unless the host has replaced it.
  const int id = ::inotify_add_watch(inotify_.get(), directory.c_str(), kWatchFlags);
  const auto watch = watches_.find(id);
  if (watch == watches_.end()) ::inotify_rm_watch(inotify_.get(), id);
  return watch != watches_.end() && watch->second.path == directory &&
         watch->second.complete_from <= Clock::now();
}

bool Activity::has_unwatched_ancestor(const std::string& path) const {
  return has_ancestor_in(path, unwatched_);
}

void Activity::attribute(const std::string& path, const std::function<bool(const std::string&)>& is_in_use) {
  if (is_guarded(path)) return;
  if (has_unwatched_ancestor(path)) record(path, wire::kCreated, false);
  // No lock is held between a write and its event, and on a busy machine that can be long.
  const RealTime lately = std::chrono::system_clock::now() - std::chrono::seconds(1);
  if (was_changed_since(path, lately) && !touched_.contains(path) && is_in_use(path))
    record(path, wire::kModified, false);
}

void Activity::forget_unwatched() {
  unwatched_.clear();
  // They are still worth a watch, but what is in them by then may be the user's.
  for (std::string& directory : std::exchange(to_list_, {})) listed_.push_back(std::move(directory));
}

bool Activity::was_changed_since(const std::string& path, RealTime time) const {
  const auto last = last_change_.find(std::hash<std::string>()(path));
  return (last != last_change_.end() && last->second >= time) || has_unwatched_ancestor(path);
}

}  // namespace ironctl::guest
