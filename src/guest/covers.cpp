#include "guest/covers.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace ironctl::guest {
namespace {

using Kind = wire::Cover::Kind;

std::string in_private_directory(const std::string& name) {
  return std::string(wire::kPrivateDirectory) + "/" + name;
}

void bind_over(const std::string& source, const std::string& target) {
  // ENOENT is kept for a path that was not there to begin with.
  if (::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) < 0)
    throw os_error(errno == ENOENT || errno == ENOTDIR ? ESTALE : errno, "mount over", target);
}

void remove_pin(const std::string& pin) {
  if (pin.empty()) return;
  const std::string alias = pin.substr(0, pin.rfind('/'));
  ::umount2(alias.c_str(), MNT_DETACH);
  ::rmdir(alias.c_str());
}

}  // namespace

Covers::Covers()
    : blank_file_(in_private_directory("blank-file")),
      blank_directory_(in_private_directory("blank-directory")) {
  // If this fails, so does every cover, and the host hears of that.
  const Fd created(::open(blank_file_.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0444));
  ::mkdir(blank_directory_.c_str(), 0555);
}

std::optional<Covers::FileId> Covers::identify(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) < 0) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

std::map<std::string, uint32_t> Covers::arrange(const std::vector<wire::Cover>& wanted,
                                                const std::function<void(const wire::Cover&)>& on_make) {
  // Children first.
  for (auto made = made_.end(); made != made_.begin();) {
    --made;
    if (std::ranges::binary_search(wanted, made->second.cover)) continue;
    lift(made->second);
    made = made_.erase(made);
  }
  std::map<std::string, uint32_t> failed;
  for (const wire::Cover& cover : wanted) {
    if (const auto made = made_.find(cover.path); made != made_.end()) {
      if (holds(made->second)) continue;
      lift(made->second);
      made_.erase(made);
    }
    try {
      on_make(cover);
      made_.emplace(cover.path, make(cover));
    } catch (const Error& error) {
      failed[cover.path] = error.code();
    }
  }
  return failed;
}

bool Covers::holds(const Made& made) const {
  if (identify(made.cover.path) != made.shows) return false;
  if (made.pin.empty()) return true;
  const auto at_pin = identify(made.pin);
  return at_pin == identify(blank_directory_) || at_pin == identify(blank_file_);
}

// mount() follows symlinks, and a command may put one at the path at any moment. So each step is checked.
Covers::Made Covers::make(const wire::Cover& cover) {
  struct stat status {};
  check(::lstat(cover.path.c_str(), &status), "examine", cover.path);
  if (S_ISLNK(status.st_mode)) throw os_error(ELOOP, "mount over", cover.path);
  const std::string& blank = S_ISDIR(status.st_mode) ? blank_directory_ : blank_file_;
  // Before a bind too: its source may be another view of this very entry, where a symlink could lead to what
  // is hidden.
  Made made{cover, {status.st_dev, status.st_ino}, cover.kind == Kind::kMask ? "" : pin(cover.path, blank)};
  if (cover.kind == Kind::kPin) return made;
  try {
    const std::string& source = cover.kind == Kind::kMask ? blank : cover.source;
    bind_over(source, cover.path);
    made.shows = identify(source).value_or(FileId());
    if (!holds(made)) throw os_error(ESTALE, "mount over", cover.path);
    return made;
  } catch (const Error&) {
    remove_pin(made.pin);
    throw;
  }
}

// An entry that is a mount point anywhere cannot be renamed or removed. This mounts over it in a second view
// of its directory, because a mount at the path itself would make rename() into and out of it fail.
std::string Covers::pin(const std::string& path, const std::string& blank) {
  const size_t name = path.rfind('/');
  const std::string alias = in_private_directory("pin-" + std::to_string(++pins_));
  std::string place = alias + path.substr(name);
  try {
    check(::mkdir(alias.c_str(), 0700), "create", alias);
    bind_over(path.substr(0, name + 1), alias);
    bind_over(blank, place);
    if (identify(place) != identify(blank)) throw os_error(ESTALE, "pin", path);
  } catch (const Error&) {
    remove_pin(place);
    throw;
  }
  return place;
}

void Covers::lift(const Made& made) {
  if (made.cover.kind != Kind::kPin && identify(made.cover.path) == made.shows)
    ::umount2(made.cover.path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  remove_pin(made.pin);
}

}  // namespace ironctl::guest
