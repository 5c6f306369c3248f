#pragma once

#include <map>

#include "base/files.hpp"
#include "runtime/id_map.hpp"

namespace ironctl {

// It marks what runsc creates with the mode 0715, which no usual umask gives.
constexpr mode_t kRunscUmask = 0062;

// If the host removes a mount point from a writable directory during the boot, runsc makes an empty file or
// directory in its place. This removes those again.
class MountPointCleanup {
 public:
  // `ids` are runsc's, and outlive this.
  MountPointCleanup(const std::vector<Mount>& mounts, const IdMap& ids);
  MountPointCleanup(const MountPointCleanup&) = delete;
  MountPointCleanup& operator=(const MountPointCleanup&) = delete;
  // Only once runsc is dead.
  ~MountPointCleanup();

  // From now on runsc makes none.
  void note_end_of_boot();

 private:
  struct Place {
    // Held open, or a directory made in its place could get its inode number.
    Fd first_directory;
    bool outlasted_boot = false;

    [[nodiscard]] bool was_made_by_runsc(const FileStatus& now) const;
  };

  void remove_if_made_by_runsc(const std::string& path, const Place& place) const;

  const IdMap& ids_;
  // Each mount point and the directories above it, by the host's path.
  std::map<std::string, Place> places_;
};

}  // namespace ironctl
