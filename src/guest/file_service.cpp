#include "guest/file_service.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "guest/identity.hpp"
#include "guest/lineage.hpp"
#include "guest/open_files.hpp"

namespace ironctl::guest {
namespace {

using std::chrono::milliseconds;

// Events come in bursts, and each wake-up costs the commands a turn.
constexpr milliseconds kCollectionRest{20};
// A watcher is mostly set up early in a command.
constexpr milliseconds kEarlyTime{5000};
constexpr milliseconds kEarlySearchInterval{250};
constexpr milliseconds kLateSearchInterval{2000};

Activity::RealTime change_time(const struct stat& status) {
  return Activity::RealTime(std::chrono::seconds(status.st_ctim.tv_sec) +
                            std::chrono::nanoseconds(status.st_ctim.tv_nsec));
}

void remove_changed_since(const std::string& directory, dev_t device, Activity::RealTime time) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(directory.c_str()), ::closedir);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    const std::string name = entry->d_name;
    const std::string path = std::string(directory).append("/").append(name);
    struct stat status {};
    if (name == "." || name == ".." || ::lstat(path.c_str(), &status) < 0 || status.st_dev != device)
      continue;
    if (S_ISDIR(status.st_mode)) {
      remove_changed_since(path, device, time);
    } else if (change_time(status) >= time && path != wire::kGitConfigPath && path != wire::kGitIgnorePath) {
      ::unlink(path.c_str());
    }
  }
}

}  // namespace

FileService::FileService(Fd socket, wire::Link& control, const wire::Setup& setup)
    : link_(std::move(socket),
            [this](const wire::Frame& frame) {
              link_.send(wire::Type::kFileReply, 0,
                         wire::encode(answer(wire::decode<wire::FileRequest>(frame.payload))));
            }),
      control_(control),
      setup_(setup),
      activity_(setup) {}

wire::FileReply FileService::answer(wire::FileRequest request) {
  wire::FileReply reply;
  // gVisor holds a directory's lock until it has queued the event, so a lookup waits for a change under way.
  for (const std::string& path : request.found) std::ignore = ::access(path.c_str(), F_OK);
  activity_.collect();
  std::optional<std::set<std::string>> in_use;
  const auto is_in_use = [&](const std::string& path) {
    if (!in_use) in_use = files_in_use();
    return in_use->contains(path);
  };
  for (const std::string& path : request.found) activity_.attribute(path, is_in_use);
  if (request.covers) {
    in_use.reset();
    reply.failed = covers_.arrange(*request.covers, [&](const wire::Cover& cover) {
      struct stat status {};
      const bool is_directory = ::lstat(cover.path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
      if (is_directory && cover.kind == wire::Cover::Kind::kBind) activity_.watch_directory(cover.path);
      if (cover.kind != wire::Cover::Kind::kMask) return;
      reply.made.push_back(cover.path);
      if (is_in_use(cover.path) || is_directory || !activity_.is_observed(cover.path))
        reply.unobserved.push_back(cover.path);
    });
  }
  if (request.watch) activity_.follow(std::move(*request.watch));
  activity_.follow_too(request.watch_too);
  announce(request.announce);
  activity_.collect();
  if (request.command_ended) activity_.forget_unwatched();
  activity_.take(reply);
  host_was_told_ = false;
  return reply;
}

// Setting a file's modification time to what it is changes nothing, and watchers get IN_MODIFY for it.
void FileService::announce(const std::vector<std::string>& paths) {
  if (paths.empty()) return;
  const ActingAs user(setup_, setup_.command_uid);
  for (std::string path : paths) {
    struct stat status {};
    const bool gone = ::lstat(path.c_str(), &status) < 0;
    constexpr milliseconds kLongestDelay{500};
    // The host cannot tell a command's own change, of which watchers have heard already.
    if (activity_.was_changed_since(
            path, gone ? std::chrono::system_clock::now() - kLongestDelay : change_time(status)))
      continue;
    if (gone && ::lstat(path.erase(path.rfind('/')).c_str(), &status) < 0) continue;
    const std::array times{timespec{0, UTIME_OMIT}, status.st_mtim};
    ::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  }
}

void FileService::note_command_start() {
  if (!setup_.live_workspace || found_watcher_) return;
  last_start_ = Clock::now();
  if (!next_search_) last_search_ = last_start_;
  next_search_ =
      std::min(next_search_.value_or(Clock::time_point::max()), last_start_ + kEarlySearchInterval);
}

void FileService::look_for_watcher() {
  const auto now = Clock::now();
  const std::vector<pid_t> processes = all_processes();
  found_watcher_ = std::any_of(processes.begin(), processes.end(), has_inotify_instance);
  const auto unknown_for = std::chrono::ceil<milliseconds>(now - std::exchange(last_search_, now));
  if (found_watcher_) {
    control_.send(wire::Type::kWatcherFound, 0,
                  wire::encode(wire::Number{static_cast<uint32_t>(unknown_for.count())}));
  }
  next_search_ = now + (now < last_start_ + kEarlyTime ? kEarlySearchInterval : kLateSearchInterval);
  if (found_watcher_ || processes.empty()) next_search_.reset();
}

void FileService::watch(Poller& poller) {
  const auto collect = [this] {
    activity_.collect();
    next_collection_ = Clock::now() + kCollectionRest;
    if (activity_.has_changes() && !std::exchange(host_was_told_, true))
      control_.send(wire::Type::kFilesTouched, 0);
  };
  if (activity_.has_backlog()) {
    poller.at(next_collection_, collect);
  } else if (Clock::now() < next_collection_) {
    poller.wake_at(next_collection_);
  } else {
    poller.on_readable(activity_.fd(), collect);
  }
  if (next_search_) poller.at(*next_search_, [this] { look_for_watcher(); });
  link_.watch(poller);
}

void remove_recent_scratch_files(const wire::Setup& setup, std::chrono::milliseconds age) {
  const ActingAs user(setup, setup.command_uid);
  for (const char* directory : {"/tmp", "/dev/shm"}) {
    struct statfs type {};
    struct stat status {};
    // The operator may have mounted a directory of the host there.
    if (::statfs(directory, &type) == 0 && type.f_type == TMPFS_MAGIC && ::stat(directory, &status) == 0)
      remove_changed_since(directory, status.st_dev, std::chrono::system_clock::now() - age);
  }
}

}  // namespace ironctl::guest
