#pragma once

#include "base/locations.hpp"
#include "policy/policy.hpp"
#include "workspace/deny_walk.hpp"
#include "workspace/shown_mounts.hpp"
#include "workspace/touches.hpp"

namespace ironctl {

// What one sandbox must not see of the mounts that it is shown: the matches of the deny paths, and ironctl's
// own directories. A file that a command has made is no secret, for as long as only commands change it.
class HiddenPaths {
 public:
  // Searches at once. Throws if a mount itself is denied. `shown` and `watch` outlive this.
  HiddenPaths(const Policy& policy, const std::vector<std::string>& more_patterns, const Locations& locations,
              const ShownMounts& shown, DirectoryWatch& watch);
  HiddenPaths(const HiddenPaths&) = delete;
  HiddenPaths& operator=(const HiddenPaths&) = delete;

  [[nodiscard]] bool has_patterns() const { return !patterns_.empty(); }
  [[nodiscard]] const DenyWalk& walk() const { return walk_; }
  // Some may be gone just now.
  [[nodiscard]] const std::set<HostPath>& paths() const { return hidden_; }
  // Whether it is one of those, or lies below one.
  [[nodiscard]] bool hides(HostPath path) const;
  [[nodiscard]] bool is_match(const HostPath& path) const {
    return hides(path) || made_.contains(path.str());
  }
  // The symlinks by which patterns reach them.
  [[nodiscard]] const std::set<std::string>& links() const { return links_; }

  // Matches that have appeared or changed, and await decide().
  [[nodiscard]] const std::set<HostPath>& undecided() const { return undecided_; }
  // For when events were lost, or not all directories are watched.
  void search_again() { walk_.scan(); }
  // Hides each new match unless a command made it, or leaves it undecided for one more report. Throws if a
  // mount itself is denied.
  void decide(const Touches& touches);
  // For a moment when the sandbox has no process: lets go of what is gone, or is another sandbox's making.
  void release();

 private:
  [[nodiscard]] std::map<std::string, std::string> load_made() const;
  void save_made(const std::map<std::string, std::string>& changed) const;

  const ShownMounts& shown_;
  std::vector<std::string> patterns_;
  std::string made_file_;
  std::set<HostPath> undecided_;
  // Changes to commands' files that no report explains. They are the user's if the next one does not either.
  std::map<std::string, std::string> unexplained_;
  // Files that the last report had as created, with their stamps, before the host's own event was read.
  std::map<HostPath, std::string> reported_early_;
  std::set<HostPath> hidden_;
  std::set<std::string> links_;
  // The matches that commands have made, each with a stamp of how they left it.
  std::map<std::string, std::string> made_;
  DenyWalk walk_;
};

}  // namespace ironctl
