#include "image/store.hpp"

#include <fmt/core.h>
#include <sys/file.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kFormat = "1";

}  // namespace

Store::Store(std::string path) : path_(std::move(path)) {
  // Unreadable for other users, because images hold setuid files.
  make_private_dir(path_);
  const std::string marker = path_ + "/version";
  if (!exists(marker)) replace_file(marker, fmt::format("{}\n", kFormat));
  if (const std::string found(trim(read_file(marker))); found != kFormat) {
    throw Error(
        fmt::format("the image store {} has format {}, and this ironctl reads format {}. Upgrade ironctl, "
                    "or set IRONCTL_HOME to another directory",
                    path_, quote(found), kFormat));
  }
}

Fd Store::lease(const std::string& id) const {
  while (Fd dir = open_if_exists(AT_FDCWD, rootfs_path(id), O_RDONLY | O_DIRECTORY)) {
    lock_file(dir, LOCK_SH);
    // It may have been taken away while we waited for the lock.
    if (is_still_at(dir, rootfs_path(id))) return dir;
  }
  return {};
}

Fd Store::lock() const {
  Fd dir = open_dir(path_);
  lock_file(dir, LOCK_EX);
  return dir;
}

void Store::sweep() const {
  sweep_owned_dirs(path_ + "/staging");
}

bool Store::remove_rootfs(const std::string& id) const {
  const Fd dir = open_dir(rootfs_path(id));
  if (!lock_file(dir, LOCK_EX | LOCK_NB)) return false;
  // Moved away first, so that a kill leaves no half of it under its id. The next sweep then takes it.
  const std::string doomed = fmt::format("{}/staging/{}", path_, random_hex(6));
  make_dirs(path_ + "/staging");
  check(::rename(rootfs_path(id).c_str(), doomed.c_str()), "remove", rootfs_path(id));
  remove_tree(AT_FDCWD, doomed);
  return true;
}

std::unique_ptr<OwnedDir> Store::stage() const {
  sweep();
  return std::make_unique<OwnedDir>(path_ + "/staging", "");
}

void Store::publish_rootfs(const std::string& staged, const std::string& id) const {
  make_dirs(path_ + "/rootfs");
  if (::rename(staged.c_str(), rootfs_path(id).c_str()) < 0 && errno != ENOTEMPTY && errno != EEXIST) {
    throw os_error(errno, "publish", rootfs_path(id));
  }
}

}  // namespace ironctl
