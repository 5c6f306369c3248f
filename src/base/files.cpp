#include "base/files.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

// True when the entry is gone; false when it is a directory, which must be emptied first.
bool unlink_unless_dir(int dir, const std::string& name) {
  if (::unlinkat(dir, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno == EISDIR) return false;
  throw os_error(errno, "remove", name);
}

Fd open_for_emptying(int dir, const std::string& name) {
  const Fd handle = open_at(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  // By descriptor, so that a symlink swapped in meanwhile cannot redirect the change.
  if ((status_of(handle).st_mode & S_IRWXU) != S_IRWXU) {
    ::chmod(path_of(handle).c_str(), S_IRWXU);
  }
  return open_at(handle.get(), ".", O_RDONLY | O_DIRECTORY);
}

}  // namespace

Fd open_at(int dir, const std::string& path, int flags, mode_t mode) {
  return Fd(check(::openat(dir, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode),
                  (flags & O_CREAT) != 0 ? "create" : "open", path));
}

Fd open_if_exists(int dir, const std::string& path, int flags) {
  Fd fd(::openat(dir, path.c_str(), flags | O_CLOEXEC | O_NOCTTY));
  if (!fd && errno != ENOENT && errno != ENOTDIR) throw os_error(errno, "open", path);
  return fd;
}

Fd open_dir(const std::string& path) {
  return open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
}

FileStatus status_of(const Fd& fd) {
  FileStatus status{};
  check(::fstat(fd.get(), &status), "examine an open file");
  return status;
}

std::optional<FileStatus> status_at(int dir, const std::string& path) {
  FileStatus status{};
  if (::fstatat(dir, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return status;
  if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
  throw os_error(errno, "examine", path);
}

bool exists(const std::string& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

bool same_file(const FileStatus& a, const FileStatus& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool is_still_at(const Fd& fd, const std::string& path) {
  const auto now = status_at(AT_FDCWD, path);
  return now && same_file(*now, status_of(fd));
}

std::string change_stamp(const FileStatus& status) {
  return fmt::format("{}-{}-{}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

std::string read_link(int dir, const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size =
      check(::readlinkat(dir, path.c_str(), target.data(), target.size()), "read link", path);
  return {target.data(), static_cast<size_t>(size)};
}

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (::realpath(path.c_str(), resolved.data()) == nullptr) throw os_error(errno, "find", path);
  return resolved.data();
}

std::string real_path_so_far(const std::string& path) {
  if (exists(path)) return real_path(path);
  const size_t slash = path.rfind('/');
  const std::string parent = slash == 0 ? "/" : real_path_so_far(path.substr(0, slash));
  return (parent == "/" ? "" : parent) + path.substr(slash);
}

bool is_directory(const std::string& path) {
  return S_ISDIR(status_of(open_at(AT_FDCWD, path, O_PATH)).st_mode);
}

bool is_symlink(const std::string& path) {
  return S_ISLNK(status_at(AT_FDCWD, path).value_or(FileStatus{}).st_mode);
}

std::string path_of(const Fd& fd) {
  return fmt::format("/proc/self/fd/{}", fd.get());
}

std::vector<std::string> list_dir(int dir) {
  std::vector<std::string> names;
  for (auto& [name, directory] : list_dir_with_kinds(dir)) names.push_back(std::move(name));
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<std::pair<std::string, bool>> list_dir_with_kinds(int dir) {
  const Fd own = open_at(dir, ".", O_RDONLY | O_DIRECTORY);
  std::vector<std::pair<std::string, bool>> entries;
  std::vector<char> buffer(32768);
  while (const ssize_t size =
             check(::getdents64(own.get(), buffer.data(), buffer.size()), "list a directory")) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
      at += entry->d_reclen;
      std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      const bool directory = entry->d_type == DT_UNKNOWN
                                 ? S_ISDIR(status_at(dir, name).value_or(FileStatus{}).st_mode)
                                 : entry->d_type == DT_DIR;
      entries.emplace_back(std::move(name), directory);
    }
  }
  return entries;
}

std::vector<std::string> list_dir_if_exists(const std::string& path) {
  const Fd dir = open_if_exists(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  return dir ? list_dir(dir.get()) : std::vector<std::string>();
}

std::vector<std::string> list_dir_if_readable(const std::string& path) {
  try {
    return list_dir(open_dir(path).get());
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a directory counts as empty", error);
    return {};
  }
}

std::string read_to_end(int fd, std::string_view subject, size_t limit) {
  std::string content;
  std::array<char, 16384> buffer{};
  while (const size_t count = read_some(fd, buffer, subject)) {
    if (content.size() + count > limit) {
      throw Error(fmt::format("{} is larger than the limit of {} bytes", subject, limit));
    }
    content.append(buffer.data(), count);
  }
  return content;
}

std::string read_file(const std::string& path, size_t limit) {
  return read_to_end(open_at(AT_FDCWD, path, O_RDONLY).get(), path, limit);
}

std::optional<std::string> try_read_file(const std::string& path) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return std::nullopt;
  try {
    return read_to_end(fd.get(), path);
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a file counts as missing", error);
    return std::nullopt;
  }
}

void write_file(const std::string& path, std::string_view content, mode_t mode) {
  write_all(open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode).get(), content, path);
}

void write_control_file(const std::string& path, std::string_view content) {
  write_all(open_at(AT_FDCWD, path, O_WRONLY).get(), content, path);
}

void replace_file(const std::string& path, std::string_view content, mode_t mode) {
  replace_file(path, mode, [&](const Fd& file) { write_all(file.get(), content, path); });
}

void replace_file(const std::string& path, mode_t mode, const std::function<void(const Fd&)>& write) {
  const std::string draft = fmt::format("{}.{}.tmp", path, random_hex(4));
  try {
    write(Fd(check(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), "create", path)));
    check(::rename(draft.c_str(), path.c_str()), "replace", path);
  } catch (const std::exception&) {
    ::unlink(draft.c_str());
    throw;
  }
}

void copy_content(const Fd& from, const Fd& to, std::string_view subject) {
  constexpr size_t kStep = size_t{1} << 30;
  ssize_t count = 0;
  while ((count = ::copy_file_range(from.get(), nullptr, to.get(), nullptr, kStep, 0)) > 0) continue;
  // It refuses to cross file systems.
  while (count != 0) count = check(::sendfile(to.get(), from.get(), nullptr, kStep), "copy", subject);
}

void make_dirs(const std::string& path, mode_t mode) {
  if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  const size_t slash = path.rfind('/');
  if (errno != ENOENT || slash == 0 || slash == std::string::npos) throw os_error(errno, "create", path);
  make_dirs(path.substr(0, slash), mode);
  if (::mkdir(path.c_str(), mode) < 0 && errno != EEXIST) throw os_error(errno, "create", path);
}

void make_private_dir(const std::string& path) {
  constexpr std::string_view kCure = "Set IRONCTL_HOME to a directory of your own";
  try {
    make_dirs(path);
    const Fd dir = open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    const FileStatus status = status_of(dir);
    if (status.st_uid != ::geteuid()) throw Error(fmt::format("{} belongs to uid {}", path, status.st_uid));
    if ((status.st_mode & 0777) != 0700) check(::chmod(path.c_str(), 0700), "protect", path);
  } catch (const Error& error) {
    if (error.code() == ENOSPC || error.code() == EDQUOT) throw;
    throw Error(fmt::format("{}. {}", error.what(), kCure), error.code());
  }
}

void remove_tree(int dir, const std::string& name) {
  if (unlink_unless_dir(dir, name)) return;
  struct Level {
    std::string name;
    FileStatus identity;
    std::vector<std::string> left;
  };
  // One descriptor at a time, since the tree may be deeper than the limit on open files.
  Fd current = open_for_emptying(dir, name);
  std::vector<Level> levels{{name, status_of(current), list_dir(current.get())}};
  while (levels.size() > 1 || !levels.back().left.empty()) {
    if (levels.back().left.empty()) {
      const std::string emptied = std::move(levels.back().name);
      levels.pop_back();
      current = open_at(current.get(), "..", O_RDONLY | O_DIRECTORY);
      if (!same_file(status_of(current), levels.back().identity)) {
        throw Error(fmt::format("{} was moved while it was being removed", emptied));
      }
      check(::unlinkat(current.get(), emptied.c_str(), AT_REMOVEDIR), "remove", emptied);
      continue;
    }
    const std::string child = std::move(levels.back().left.back());
    levels.back().left.pop_back();
    if (unlink_unless_dir(current.get(), child)) continue;
    current = open_for_emptying(current.get(), child);
    levels.push_back({child, status_of(current), list_dir(current.get())});
  }
  check(::unlinkat(dir, name.c_str(), AT_REMOVEDIR), "remove", name);
}

bool lock_file(const Fd& fd, int operation) {
  if (TEMP_FAILURE_RETRY(::flock(fd.get(), operation)) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  throw os_error(errno, "lock a file");
}

bool lock_byte(const Fd& fd, off_t byte, short type) {
  struct flock lock {
    .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1
  };
  if (::fcntl(fd.get(), F_OFD_SETLK, &lock) == 0) return true;
  if (errno == EAGAIN) return false;
  throw os_error(errno, "lock a file");
}

bool is_byte_locked(const Fd& fd, off_t byte) {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1
  };
  check(::fcntl(fd.get(), F_OFD_GETLK, &lock), "examine a file's locks");
  return lock.l_type != F_UNLCK;
}

}  // namespace ironctl
