#include "workspace/directory_watch.hpp"

#include <fmt/core.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"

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

bool DirectoryWatch::add(const std::string& directory, const std::string& purpose, Listener listener) {
  if (!inotify_) inotify_ = Fd(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!inotify_) fail_for_limit("max_user_instances");
  const int id =
      ::inotify_add_watch(inotify_.get(), directory.c_str(), kRenewal | IN_CLOSE_WRITE | IN_ONLYDIR);
  if (id < 0 && errno == ENOSPC) fail_for_limit("max_user_watches");
  if (id >= 0) listeners_[id][purpose] = std::move(listener);
  return id >= 0;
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
      // A copy, because a listener may add others.
      const auto listeners = listeners_.at(event->wd);
      for (const auto& [purpose, listener] : listeners)
        listener({event->name, (event->mask & kRenewal) != 0});
    }
    if (reads == kMostReads) return false;
  }
  return complete;
}

}  // namespace ironctl
