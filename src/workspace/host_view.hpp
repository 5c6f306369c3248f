#pragma once

#include "base/error.hpp"
#include "workspace/git.hpp"
#include "workspace/hidden_paths.hpp"

namespace ironctl {

// The host's files changed while a sandbox was being set up. Another try may succeed.
class StaleView : public Error {
 public:
  using Error::Error;
};

// What one sandbox is shown of the host's files: the mounts that runsc makes, and what is hidden in them. It
// watches the host from the moment that it is made. Its CoverKeeper does the hiding and protecting.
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
    // Besides the policy's.
    std::vector<std::string> deny_paths;
  };

  explicit HostView(const Inputs& inputs);
  HostView(const HostView&) = delete;
  HostView& operator=(const HostView&) = delete;

  // The paths that a copy of the workspace must leave out.
  static std::set<HostPath> hidden_under(const Policy& policy, const Locations& locations);

  [[nodiscard]] const std::vector<Mount>& mounts() const { return mounts_; }
  // Those of them that show the host's own files. A copy and a cache need no covers.
  [[nodiscard]] const ShownMounts& shown() const { return shown_; }
  // Whether anything in them may have to be covered, now or later.
  [[nodiscard]] bool needs_covers() const { return needs_covers_; }
  // The policy's files and the programs.
  [[nodiscard]] const std::vector<std::string>& own_files() const { return own_files_; }
  [[nodiscard]] const std::optional<LinkedRepository>& linked_repository() const { return linked_; }
  [[nodiscard]] HiddenPaths& hidden() { return hidden_; }
  [[nodiscard]] DirectoryWatch& watch() { return watch_; }
  // As git's ignore patterns. A hidden file looks empty, and must not be committed so.
  [[nodiscard]] std::string hidden_in_workspace() const;

  // Whether a mount's source is no longer the file or directory that is mounted.
  [[nodiscard]] bool was_replaced(const HostPath& source) const;
  [[nodiscard]] std::vector<HostPath> replaced_mounts() const;
  // Whether a view made now would have other mounts.
  [[nodiscard]] bool is_stale() const { return !replaced_mounts().empty() || git_file_.changed(); }
  // Throws a StaleView if so.
  void refuse_if_stale() const;

 private:
  ShownMounts plan_shown(const Inputs& inputs);

  HostPath workspace_;
  std::vector<std::string> own_files_;
  std::optional<LinkedRepository> linked_;
  FileStamps git_file_;
  // What each mount depends on, as it was.
  std::map<HostPath, FileStatus> held_;
  ShownMounts shown_;
  DirectoryWatch watch_;
  HiddenPaths hidden_;
  std::vector<Mount> mounts_;
  bool needs_covers_;
};

}  // namespace ironctl
