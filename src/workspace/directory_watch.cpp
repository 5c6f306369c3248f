#include "workspace/directory_watch.hpp"

#include <fmt/core.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

constexpr uint32_t kRenewal = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;

[[noreturn]] void fail_for_limit(std::string_view sysctl) {
  throw Error(fmt::format(
      "the host's files cannot be watched, so hidden and protected ones could not be kept so. As root, raise "
      "the sysctl fs.inotify.{}",
      sysctl));
}

}  // namespace

int DirectoryWatch::watch(const std::string& directory) {
  if (!inotify_) inotify_ = Fd(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!inotify_) fail_for_limit("max_user_instances");
  return ::inotify_add_watch(inotify_.get(), directory.c_str(), kRenewal | IN_CLOSE_WRITE | IN_ONLYDIR);
}

void DirectoryWatch::add(const std::string& directory, const std::string& name, const std::string& purpose,
                         Listener listener) {
  const int id = watch(directory);
  if (id < 0 && errno == ENOSPC) fail_for_limit("max_user_watches");
  if (id >= 0) listeners_[id][name][purpose] = std::move(listener);
}

bool DirectoryWatch::add_within_budget(const std::string& directory, const std::string& purpose,
                                       Listener listener) {
  if (budget_ == 0) {
    // The second is the limit within this user namespace.
    uint64_t allowed = UINT64_MAX;
    for (const char* limit : {"/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches"})
      allowed = std::min(allowed, to_integer(trim(try_read_file(limit).value_or(""))).value_or(8192));
    budget_ = allowed / 16 + 1;
  }
  if (listeners_.size() >= budget_) return false;
  const int id = watch(directory);
  if (id >= 0) listeners_[id][""][purpose] = std::move(listener);
  return id >= 0 || errno != ENOSPC;
}

void DirectoryWatch::notify(int id, const Change& change) {
  for (const std::string& name : {change.name, std::string()}) {
    const auto found = listeners_.at(id).find(name);
    if (found == listeners_.at(id).end()) continue;
    // A copy, because a listener may replace itself.
    for (const auto& [purpose, listener] : Listeners(found->second)) listener(change);
  }
}

bool DirectoryWatch::drain() {
  // Against a command that makes changes faster than they can be read.
  constexpr int kMostReads = 256;
  alignas(inotify_event) std::array<char, 16384> buffer;
  bool complete = true;
  for (int reads = 0; inotify_; ++reads) {
    const ssize_t size = ::read(inotify_.get(), buffer.data(), buffer.size());
    if (size <= 0) break;
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(&buffer.at(at));
      at += static_cast<ssize_t>(sizeof *event + event->len);
      complete = complete && (event->mask & IN_Q_OVERFLOW) == 0;
      if ((event->mask & IN_IGNORED) != 0) listeners_.erase(event->wd);
      if (event->len == 0 || !listeners_.contains(event->wd)) continue;
      notify(event->wd, {event->name, (event->mask & kRenewal) != 0, (event->mask & IN_ISDIR) != 0});
    }
    if (reads == kMostReads) return false;
  }
  return complete;
}

}  // namespace ironctl
