#include "runtime/mount_point_cleanup.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"
#include "runtime/namespaced_process.hpp"

namespace ironctl {
namespace {

// A directory that runsc made belongs to its root, which may be a subordinate id.
void remove_as_runsc(const IdMap& ids, const Fd& directory, const std::string& name) {
  constexpr int kPatienceMs = 5000;
  const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  NamespacedProcess::Launch launch{.argv = {find_system_program("rm").value_or("/bin/rm"), "-df", "--", name},
                                   .directory = path_of(directory),
                                   .stdio = {null.get(), null.get(), null.get()},
                                   .ids = ids};
  check(::sched_getaffinity(0, sizeof launch.cores, &launch.cores), "read the allowed cores");
  std::ignore = NamespacedProcess(launch).has_ended(kPatienceMs);
}

}  // namespace

MountPointCleanup::MountPointCleanup(const std::vector<Mount>& mounts, const IdMap& ids) : ids_(ids) {
  for (const Mount& outer : mounts) {
    for (const Mount& inner : mounts) {
      if (!outer.writable || !inner.destination.is_within(outer.destination)) continue;
      for (HostPath place = outer.to_host(inner.destination); place != outer.source; place = place.parent()) {
        const std::string& path = place;
        if (places_.contains(path)) continue;
        Fd directory(::open(path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        if (directory || errno == ENOTDIR || errno == ENOENT) places_[path] = {std::move(directory)};
      }
    }
  }
}

MountPointCleanup::~MountPointCleanup() {
  // Children before their parents.
  for (auto place = places_.crbegin(); place != places_.crend(); ++place) {
    try {
      remove_if_made_by_runsc(place->first, place->second);
    } catch (const Error& error) {
      log(LogLevel::kWarning, "runsc may have left a mount point at " + place->first, error);
    }
  }
}

void MountPointCleanup::note_end_of_boot() {
  for (auto& [path, place] : places_) {
    FileStatus now{};
    if (::lstat(path.c_str(), &now) < 0 || !place.was_made_by_runsc(now)) place = {.outlasted_boot = true};
  }
}

bool MountPointCleanup::Place::was_made_by_runsc(const FileStatus& now) const {
  constexpr mode_t kMark = 0777 & ~kRunscUmask;
  // A directory inherits the setgid bit.
  const mode_t mode = now.st_mode & ~static_cast<mode_t>(S_ISGID);
  if (mode == (S_IFREG | kMark)) return now.st_size == 0;
  if (mode == (S_IFDIR | kMark)) return true;
  // gVisor's kernel makes directories too, with no umask. People make such directories as well, so more is
  // asked.
  return mode == (S_IFDIR | 0777) && !outlasted_boot &&
         !(first_directory && same_file(now, status_of(first_directory)));
}

void MountPointCleanup::remove_if_made_by_runsc(const std::string& path, const Place& place) const {
  FileStatus now{};
  if (::lstat(path.c_str(), &now) < 0 || !place.was_made_by_runsc(now)) return;
  // Again by descriptor, as a command in another sandbox may swap a parent directory for a symlink.
  const std::string parent = absolute_path("..", path);
  const auto directory = RootDir("/").find_directory(parent);
  if (!directory || absolute_path(".", directory->path) != parent) return;
  const std::string name = path.substr(path.rfind('/') + 1);
  const auto found = status_at(directory->fd.get(), name);
  if (!found || !place.was_made_by_runsc(*found)) return;
  const int result =
      ::unlinkat(directory->fd.get(), name.c_str(), S_ISDIR(found->st_mode) ? AT_REMOVEDIR : 0);
  if (result < 0 && errno == EACCES && ids_.delegated) remove_as_runsc(ids_, directory->fd, name);
}

}  // namespace ironctl
