#pragma once

#include <memory>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "policy/policy.hpp"
#include "workspace/deny_matcher.hpp"
#include "workspace/git.hpp"
#include "workspace/guard.hpp"

namespace ironctl {

// The host's files changed while a sandbox was being set up. Another try may succeed.
class StaleView : public Error {
 public:
  using Error::Error;
};

// What one sandbox sees of the host's files: the workspace and the mounts, less what is hidden, with what is
// protected read-only. A mount over a file vanishes when the host replaces that file, so the view watches the
// host from the moment that it is made.
class HostView {
 public:
  struct Inputs {
    const Policy& policy;
    const Locations& locations;
    std::vector<Mount> image_mounts;
    // Besides the policy's own files: programs that the host will run again.
    std::vector<std::string> programs;
    // A private copy to show in the workspace's place.
    HostPath copy;
    // Shown as ~/.cache, unless empty.
    HostPath package_cache;
  };

  explicit HostView(const Inputs& inputs);
  HostView(const HostView&) = delete;
  HostView& operator=(const HostView&) = delete;

  [[nodiscard]] const std::vector<Mount>& mounts() const { return mounts_; }
  // The paths that a copy of the workspace must leave out.
  static std::set<HostPath> hidden_under(const Policy& policy, const Locations& locations);
  // As git's ignore patterns. A hidden file looks empty, and must not be committed so.
  [[nodiscard]] std::string hidden_in_workspace() const;

  // Readable when a watched directory has changed, or -1.
  [[nodiscard]] int fd() const { return watch_.fd(); }
  // Reads those events. Says why the sandbox must end, if a mount has stopped holding or a denied path is
  // new.
  std::optional<std::string> exposure();
  // Whether a view made now could differ. For a sandbox that has run nothing yet.
  bool stale();
  // Throws a StaleView if so.
  void refuse_if_stale();
  // Whether the workspace's path now leads elsewhere than to the directory that is mounted.
  [[nodiscard]] bool workspace_was_replaced() const { return was_replaced(workspace_); }
  // The source of a mount of which the same is true. The sandbox still sees the old one.
  [[nodiscard]] std::optional<HostPath> find_replaced_mount() const;
  // Says why the sandbox must end, if git's settings now name a hook that it can write.
  std::optional<std::string> find_unprotected_hook(const Policy& policy);

  // Moves away what has appeared at protected paths, and returns a note for each. Unless `thorough`, it looks
  // only if an event has suggested that.
  std::vector<std::string> quarantine_new_paths(bool thorough);
  // A path that this would move. It moves nothing.
  std::optional<std::string> find_new_protected_path();

 private:
  [[nodiscard]] bool was_replaced(const HostPath& source) const;
  // The hooks in these directories, and the symlinks that lead to them, as far as a command could write them.
  [[nodiscard]] std::set<HostPath> writable_hooks(const std::set<std::string>& directories) const;
  void add_covers(const Locations& locations);
  void add_shown(const Inputs& inputs);
  void add_protected_of_workspace(const Policy& policy, const std::optional<LinkedRepository>& linked);
  [[nodiscard]] std::vector<std::string> visible_own_directories(const Locations& own) const;
  void find_hidden(const Policy& policy, const std::vector<std::string>& own_directories);
  void on_denied(const HostPath& path);
  void pin_up_from(HostPath directory);
  void cover(const HostPath& path, const HostPath& source, bool writable);
  void watch_mount_point(const HostPath& path);
  [[nodiscard]] std::vector<HostPath> writable_directories() const;
  [[nodiscard]] bool is_shown(const HostPath& path) const;

  HostPath workspace_;
  DirectoryWatch watch_;
  // The mounts that masks and protections are laid over, and then all of them.
  std::vector<Mount> shown_;
  std::vector<Mount> mounts_;
  std::vector<ProtectedPath> protected_;
  FileStamps hook_sources_;
  std::set<HostPath> hooks_;
  std::optional<Guard> guard_;
  std::optional<DenyMatcher> matcher_;
  std::set<HostPath> hidden_;
  std::set<HostPath> pinned_;
  // What each mount depends on, as it was.
  std::map<HostPath, FileStatus> held_;
  bool planned_ = false;
  std::optional<std::string> exposure_;
};

}  // namespace ironctl
