#include "workspace/save_relay.hpp"

#include <algorithm>
#include <deque>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "wire/files.hpp"

namespace ironctl {
namespace {

// An editor's save is several steps.
constexpr std::chrono::milliseconds kRestTime{40};
constexpr size_t kMostPending = 5000;
// gVisor closes a file on the host long after a command has.
constexpr std::chrono::seconds kLongestEcho{5};

bool has_changed_within(const HostPath& path, std::chrono::milliseconds time) {
  FileStatus status{};
  if (::lstat(path.str().c_str(), &status) < 0) return false;
  const auto changed =
      std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  return std::chrono::system_clock::now().time_since_epoch() - changed <= time;
}

bool is_generated(const HostPath& directory) {
  const std::string name = directory.name();
  return name == ".git" || name == "node_modules" || name == "__pycache__" ||
         exists(directory.str() + "/CACHEDIR.TAG") || exists(directory.str() + "/pyvenv.cfg");
}

}  // namespace

SaveRelay::SaveRelay(const HostPath& workspace, DirectoryWatch& watch, std::chrono::milliseconds missed)
    : watch_(watch) {
  watch_tree(workspace, missed);
}

void SaveRelay::watch_tree(const HostPath& top, std::chrono::milliseconds missed) {
  const auto started = Clock::now();
  for (std::deque<HostPath> queue{top}; !queue.empty(); queue.pop_front()) {
    const HostPath& directory = queue.front();
    const auto listener = [this, directory](const DirectoryWatch::Change& change) {
      const HostPath path = directory / RelPath(change.name);
      if (change.is_directory && is_generated(path)) return;
      if (change.renewed || has_changed_within(path, kLongestEcho)) note(path);
      if (change.is_directory && change.renewed && exists(path)) watch_tree(path, kLongestEcho);
    };
    if (!watch_.add_within_budget(directory, "relay", listener)) {
      watching_all_ = false;
      return;
    }
    if (directories_.size() < wire::kMostWatchedInGuest) directories_.push_back(directory);
    const auto unseen = missed + std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - started);
    try {
      for (const auto& [name, is_directory] : list_dir_with_kinds(open_dir(directory).get())) {
        HostPath path = directory / RelPath(name);
        if (!is_directory && has_changed_within(path, unseen)) note(path);
        if (is_directory && !is_generated(path)) queue.push_back(std::move(path));
      }
    } catch (const Error& error) {
      log(LogLevel::kDebug, "changes below a directory are not relayed", error);
    }
  }
}

void SaveRelay::note(const HostPath& path) {
  if (pending_.size() < kMostPending || pending_.contains(path)) pending_[path] = Clock::now() + kRestTime;
}

std::optional<Clock::time_point> SaveRelay::next_due() const {
  if (pending_.empty()) return std::nullopt;
  // Later than need be, so that a burst goes in few batches.
  return std::ranges::min_element(pending_, {}, [](const auto& entry) { return entry.second; })->second +
         kRestTime / 2;
}

std::vector<HostPath> SaveRelay::take_due() {
  constexpr size_t kMostAtOnce = 500;
  std::vector<HostPath> due;
  std::erase_if(pending_, [&, now = Clock::now()](const auto& entry) {
    if (entry.second > now || due.size() == kMostAtOnce) return false;
    due.push_back(entry.first);
    return true;
  });
  return due;
}

}  // namespace ironctl
