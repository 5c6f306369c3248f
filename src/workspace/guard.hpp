#pragma once

#include <set>

#include "base/files.hpp"
#include "base/path.hpp"
#include "workspace/directory_watch.hpp"
#include "workspace/protected_paths.hpp"

namespace ironctl {

// Keeps protected paths in writable directories as they were when the sandbox was planned. One that exists is
// for the caller to mount read-only. One that is missing, or is a symlink, cannot be mounted over without
// leaving a mount point in the project, so it is watched, and what a command puts there goes to a quarantine.
class Guard {
 public:
  Guard(std::vector<HostPath> writable, std::string quarantine, DirectoryWatch& watch)
      : writable_(std::move(writable)), quarantine_(std::move(quarantine)), watch_(watch) {}

  // Each symlink in the path, and its final target, as far as they lie in the writable directories.
  void protect(const ProtectedPath& wanted);
  // Keeps a symlink as it is, and does nothing about where it leads.
  void keep_link(const std::string& path) { keep({path}); }

  [[nodiscard]] const std::set<HostPath>& to_mount() const { return to_mount_; }
  // The directories above those and above kept links, which must not be renamed.
  [[nodiscard]] const std::set<HostPath>& to_pin() const { return to_pin_; }

  // Whether something has happened at a watched path since the last inspection.
  [[nodiscard]] bool disturbed() const { return disturbed_; }
  void disturb() { disturbed_ = true; }
  // Returns a note for each thing that it moved away.
  std::vector<std::string> inspect();
  // The first path that inspect() would act on, or that cannot be checked. It moves nothing.
  std::optional<std::string> find_violation();

 private:
  struct Watched {
    HostPath root;
    std::vector<std::string> names;
    ProtectedPath::Exemption exemption;
    // Where the path met a symlink, and what that said.
    std::optional<std::pair<size_t, std::string>> link;
  };
  // The first component of a path that is no directory, or else the last one.
  struct Stop {
    Fd parent;
    size_t depth;
    HostPath path;
    std::optional<FileStatus> status;
  };

  // Up to its first symlink.
  void keep(const ProtectedPath& wanted);
  Stop walk(const Watched& watched);
  // The entry that breaks the protection, if there is one.
  std::optional<Stop> find_violation(const Watched& watched);
  void repair(const Watched& watched, const Stop& stop, std::vector<std::string>& notes);
  std::vector<std::string> active_hooks(const Fd& hooks);
  void repair_config(const Stop& stop, const std::string& name, std::vector<std::string>& notes);
  std::string move_away(const Fd& parent, const std::string& name, const std::string& path);

  std::vector<HostPath> writable_;
  std::string quarantine_;
  DirectoryWatch& watch_;
  std::vector<Watched> watched_;
  std::set<HostPath> to_mount_;
  std::set<HostPath> to_pin_;
  bool disturbed_ = false;
  size_t moved_ = 0;
};

}  // namespace ironctl
