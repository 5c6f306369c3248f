#pragma once

#include <memory>

#include "base/locations.hpp"
#include "policy/policy.hpp"
#include "workspace/deny_matcher.hpp"
#include "workspace/git.hpp"
#include "workspace/guard.hpp"

namespace ironctl {

constexpr std::string_view kGuestCache = "/tmp/.cache";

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
    std::string copy;
  };

  explicit HostView(const Inputs& inputs);
  HostView(const HostView&) = delete;
  HostView& operator=(const HostView&) = delete;

  [[nodiscard]] const std::vector<Mount>& mounts() const { return mounts_; }
  // The paths that a copy of the workspace must leave out.
  static std::set<std::string> hidden_under(const Policy& policy, const Locations& locations);
  // As git's ignore patterns. A hidden file looks empty, and must not be committed so.
  [[nodiscard]] std::string hidden_in_workspace() const;

  // Readable when there is news from the host, or -1.
  [[nodiscard]] int fd() const { return watch_.fd(); }
  // Reads the news. Says why the sandbox must end, if a mount has stopped holding or a denied path is new.
  std::optional<std::string> breach();
  // Whether a view made now could differ. For a sandbox that has run nothing yet.
  bool stale();
  // Throws ESTALE if so, which asks for another try.
  void refuse_if_stale();
  // Quarantines what a command has made at protected paths, if there is a sign of that or `thorough`.
  void quarantine_new_paths(bool thorough);
  std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

 private:
  void add_covers(const Locations& locations);
  void add_shown(const Inputs& inputs);
  void add_protected_of_workspace(const Policy& policy, const std::optional<LinkedRepository>& linked);
  [[nodiscard]] std::vector<std::string> own_directories_in_sight(const Locations& own) const;
  void find_hidden(const Policy& policy, const std::vector<std::string>& own_directories);
  void on_denied(const std::string& path);
  void pin_way_to(const std::string& path);
  void cover(const std::string& path, const std::string& source, bool writable);
  void hold(const std::string& path);
  [[nodiscard]] std::vector<std::string> writable_directories() const;
  [[nodiscard]] bool is_shown(const std::string& path) const;

  std::string workspace_;
  DirectoryWatch watch_;
  // The mounts that masks and protections are laid over, and then all of them.
  std::vector<Mount> shown_;
  std::vector<Mount> mounts_;
  std::vector<ProtectedPath> protected_;
  FileStamps hook_sources_;
  std::optional<Guard> guard_;
  std::optional<DenyMatcher> matcher_;
  std::set<std::string> hidden_;
  std::set<std::string> pinned_;
  // What each mount depends on, as it was.
  std::map<std::string, FileStatus> held_;
  bool planned_ = false;
  std::optional<std::string> breach_;
  std::vector<std::string> notes_;
};

// Where the package caches of a workspace are kept. Created if need be.
std::string prepare_package_cache(const Locations& locations, const std::string& workspace);
// The variables that send package managers there.
std::map<std::string, std::string> package_cache_variables();

}  // namespace ironctl
