#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "base/fd.hpp"
#include "base/poller.hpp"
#include "wire/files.hpp"
#include "wire/messages.hpp"

namespace ironctl::guest {

// What commands do to files, as far as the host wants to know. See wire::WatchList.
class Activity {
 public:
  using RealTime = std::chrono::system_clock::time_point;

  // `setup` outlives this.
  explicit Activity(const wire::Setup& setup);

  void follow(wire::WatchList list);
  void follow_too(const std::vector<std::string>& directories);
  // Keeps an eye on a directory that a cover is about to lie on, as a process may be inside it already.
  void watch_directory(const std::string& path);

  // Readable when collect() has something to do.
  [[nodiscard]] int fd() const { return inotify_.get(); }
  [[nodiscard]] bool has_backlog() const { return !listed_.empty() || !to_list_.empty(); }
  // Reads the events, and does a short stretch of the backlog.
  void collect();
  // Whether take() has more to report than that files were opened.
  [[nodiscard]] bool has_changes() const { return has_changes_; }
  void take(wire::FileReply& reply);

  // Whether all that commands did to this entry lately has been seen.
  [[nodiscard]] bool is_observed(const std::string& path) const;
  // Reports it as created if a command has created a directory above it that is not watched yet, and as
  // modified if a command that has just changed it still has it open.
  void attribute(const std::string& path, const std::function<bool(const std::string&)>& is_in_use);
  void forget_unwatched();
  [[nodiscard]] bool was_changed_since(const std::string& path, RealTime time) const;

 private:
  struct Watch {
    std::string path;
    Clock::time_point complete_from;
  };

  bool add_watch(const std::string& path);
  void watch_guarded_below(const std::string& directory);
  void list_new_directory(const std::string& directory);
  void record(const std::string& path, uint32_t how, bool is_directory);
  [[nodiscard]] bool is_guarded(const std::string& path) const;
  [[nodiscard]] bool has_unwatched_ancestor(const std::string& path) const;

  const wire::Setup& setup_;
  Fd inotify_;
  std::set<std::string, std::less<>> guarded_;
  std::set<std::string> above_guarded_;
  std::vector<std::string> names_;
  bool follows_directories_ = false;
  bool has_processes_ = false;

  std::map<int, Watch> watches_;
  std::deque<std::string> listed_;   // by the host, and not watched yet
  std::deque<std::string> to_list_;  // created by commands, and not watched yet
  std::set<std::string, std::less<>> unwatched_;

  std::map<std::string, uint32_t> touched_;
  size_t touched_bytes_ = 0;
  bool has_changes_ = false;
  bool lost_track_ = false;
  // By the hash of the path.
  std::unordered_map<size_t, RealTime> last_change_;
};

}  // namespace ironctl::guest
