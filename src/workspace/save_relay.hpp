#pragma once

#include <optional>

#include "base/path.hpp"
#include "base/poller.hpp"
#include "workspace/directory_watch.hpp"

namespace ironctl {

// Notices changes in a workspace, for the init to repeat them to watchers in the sandbox. gVisor's inotify
// knows only of what happens inside. It leaves out .git, node_modules, Python's environments and caches.
class SaveRelay {
 public:
  // What has changed within `missed` before now is due too. `watch` outlives this.
  SaveRelay(const HostPath& workspace, DirectoryWatch& watch, std::chrono::milliseconds missed);
  SaveRelay(const SaveRelay&) = delete;
  SaveRelay& operator=(const SaveRelay&) = delete;

  // If not, there were too many directories, and the deepest are left out.
  [[nodiscard]] bool is_watching_all() const { return watching_all_; }
  // The first ones that it watches, from the top down. There are as many as the init watches.
  [[nodiscard]] const std::vector<HostPath>& directories() const { return directories_; }

  [[nodiscard]] std::optional<Clock::time_point> next_due() const;
  // The paths that have changed and come to rest.
  std::vector<HostPath> take_due();

 private:
  void watch_tree(const HostPath& top, std::chrono::milliseconds missed);
  void note(const HostPath& path);

  DirectoryWatch& watch_;
  std::vector<HostPath> directories_;
  std::map<HostPath, Clock::time_point> pending_;
  bool watching_all_ = true;
};

}  // namespace ironctl
