#include "clients/settings_file.hpp"

#include <fmt/core.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"

namespace ironctl::clients {
namespace {

// Also under sudo, the client must be able to use what is made in its directories.
void give_to_owner_of(const Fd& directory, const Fd& made) {
  if (::geteuid() != 0) return;
  const FileStatus owner = status_of(directory);
  // In a user namespace the owner may have no id; it is then root's, like any new file.
  std::ignore = ::fchownat(made.get(), "", owner.st_uid, owner.st_gid, AT_EMPTY_PATH);
}

void copy_attributes(const Fd& from, const Fd& to) {
  const FileStatus old = status_of(from);
  if (const FileStatus made = status_of(to); made.st_uid != old.st_uid || made.st_gid != old.st_gid)
    check(::fchown(to.get(), old.st_uid, old.st_gid), "keep its owner and group");
  // The directory's default access list would let in people whom the old file did not.
  ::fremovexattr(to.get(), "system.posix_acl_access");
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(::flistxattr(from.get(), names.data(), names.size()), 0));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string& name : split(names, '\0')) {
    const ssize_t size = ::fgetxattr(from.get(), name.c_str(), value.data(), value.size());
    // Security labels are the system's to give.
    if ((size < 0 || ::fsetxattr(to.get(), name.c_str(), value.data(), size, 0) < 0) &&
        !name.starts_with("security."))
      throw os_error(errno, "keep its attribute", quote(name));
  }
  check(::fchmod(to.get(), old.st_mode & 07777), "keep its mode");
}

void refuse_unless_replaceable(const Fd& file) {
  const FileStatus status = status_of(file);
  if ((status.st_mode & 0222) == 0 || ::access(path_of(file).c_str(), W_OK) != 0)
    throw Error("it is read-only. Make it writable, or change whatever generates it");
  if (status.st_nlink > 1) throw Error("it has other hard links, which would keep the old text");
}

}  // namespace

SettingsFile::SettingsFile(const std::string& path, const std::optional<std::string>& project,
                           size_t max_bytes)
    : target_(RootDir("/").resolve(path)),
      name_(target_.substr(target_.rfind('/') + 1)),
      shared_(project.has_value()),
      max_bytes_(max_bytes) {
  if (project && target_ != path) {
    if (!is_within(target_, *project))
      throw Error(fmt::format("a symlink leads out of the project, to {}. Remove the link", quote(target_)));
    if (!contains(name_, path.substr(path.rfind('.'), 5)) ||
        contains(target_.substr(project->size()), "/.git/"))
      throw Error(
          fmt::format("a symlink leads to {}, which is no settings file. Remove the link", quote(target_)));
  }
  if (const Fd file = open_file(open_directory(false))) bytes_ = read_to_end(file.get(), "it", max_bytes_);
}

// Name by name and through no symlink, so that a link made since the check leads nowhere.
Fd SettingsFile::open_directory(bool create) const {
  constexpr int kStep = O_PATH | O_DIRECTORY | O_NOFOLLOW;
  Fd directory = open_at(AT_FDCWD, "/", kStep);
  for (const std::string& name : split(absolute_path("..", target_), '/')) {
    const bool missing = !status_at(directory.get(), name);
    if (missing && !create) return {};
    if (missing) check(::mkdirat(directory.get(), name.c_str(), shared_ ? 0777 : 0700), "create", name);
    Fd next = open_at(directory.get(), name, kStep);
    if (missing) give_to_owner_of(directory, next);
    directory = std::move(next);
  }
  return directory;
}

Fd SettingsFile::open_file(const Fd& directory) const {
  const Fd handle = directory ? open_if_exists(directory.get(), name_, O_PATH | O_NOFOLLOW) : Fd();
  if (!handle) return {};
  if (!S_ISREG(status_of(handle).st_mode)) throw Error("it is not a regular file");
  return Fd(check(::open(path_of(handle).c_str(), O_RDONLY | O_CLOEXEC), "read it"));
}

void SettingsFile::replace(std::string_view bytes) const {
  const Fd directory = open_directory(true);
  const Fd old = open_file(directory);
  if (old) refuse_unless_replaceable(old);
  const std::string draft = fmt::format("{}.{}.tmp", name_, random_hex(4));
  const Fd file(check(::openat(directory.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               shared_ && !old ? 0666 : 0600),
                      "write in", absolute_path("..", target_)));
  try {
    write_all(file.get(), bytes, target_);
    old ? copy_attributes(old, file) : give_to_owner_of(directory, file);
    check(::fsync(file.get()), "write", target_);
    // A running client saves its own file whenever it likes, and takes no lock that we could share.
    const Fd now = open_file(directory);
    if (bytes_ != (now ? std::optional(read_to_end(now.get(), "it", max_bytes_)) : std::nullopt))
      throw Error("another program changed it meanwhile. Run this again");
    check(::renameat(directory.get(), draft.c_str(), directory.get(), name_.c_str()), "replace", target_);
  } catch (const Error&) {
    ::unlinkat(directory.get(), draft.c_str(), 0);
    throw;
  }
}

}  // namespace ironctl::clients
