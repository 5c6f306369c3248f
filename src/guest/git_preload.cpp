// A library that is preloaded into git, and into nothing else.
//
// git never writes a file in place: it renames a new one over it, or removes it and creates it again. Both
// fail with EBUSY on a mount point, and the sandbox's own version of a protected file is one. Only then does
// this step in, and write in place. It gives git no right that any command lacks.
//
// It must load beside any libc, so it is linked to none, and uses only symbols that all of them have.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>

namespace {

int open_file(const char* path, int flags, mode_t mode) {
  return static_cast<int>(::syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

// Without truncating first, so that no reader finds it empty.
bool copy_in_place(const char* from, const char* to) {
  const int source = open_file(from, O_RDONLY | O_CLOEXEC | O_NOFOLLOW, 0);
  const int target = source < 0 ? -1 : open_file(to, O_WRONLY | O_CLOEXEC | O_NOFOLLOW, 0);
  long size = 0;
  long count = -1;
  while (target >= 0 && (count = ::syscall(SYS_sendfile, target, source, nullptr, 1L << 30)) > 0)
    size += count;
  const bool copied = count == 0 && ::syscall(SYS_ftruncate, target, size) == 0;
  ::syscall(SYS_close, source);
  ::syscall(SYS_close, target);
  return copied;
}

// The one that unlink() has just emptied in place of removing it.
struct EmptiedFile {
  dev_t device;
  ino_t inode;
};

EmptiedFile& emptied_file() {
  static EmptiedFile file;  // a preloaded function has no other place for state
  return file;
}

int open_or_take_emptied(const char* path, int flags, va_list rest) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  const int file = open_file(path, flags, mode);
  if (file >= 0 || errno != EEXIST) return file;
  struct stat status {};
  if (::syscall(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
      status.st_dev != emptied_file().device || status.st_ino != emptied_file().inode) {
    errno = EEXIST;
    return -1;
  }
  emptied_file() = {};
  ::syscall(SYS_fchmodat, AT_FDCWD, path, mode & 0755);
  return open_file(path, flags & ~O_EXCL, mode);
}

// The launcher has put this library first. Hooks and other children of git do not get it.
__attribute__((constructor)) void restore_preload_variable() {
  const char* rest = ::getenv("LD_PRELOAD");
  while (rest != nullptr && *rest != '\0' && *rest++ != ':') continue;
  rest == nullptr || *rest == '\0' ? ::unsetenv("LD_PRELOAD") : ::setenv("LD_PRELOAD", rest, 1);
}

}  // namespace

// Under names of their own, as libc's headers declare the real ones in ways that differ.
extern "C" {
int git_rename(const char* from, const char* to) asm("rename");
int git_unlink(const char* path) asm("unlink");
int git_open(const char* path, int flags, ...) asm("open");
int git_open64(const char* path, int flags, ...) asm("open64") __attribute__((alias("open")));
}

int git_rename(const char* from, const char* to) {
  if (::syscall(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to) == 0) return 0;
  if (errno != EBUSY) return -1;
  if (copy_in_place(from, to)) return static_cast<int>(::syscall(SYS_unlinkat, AT_FDCWD, from, 0));
  errno = EBUSY;
  return -1;
}

int git_unlink(const char* path) {
  if (::syscall(SYS_unlinkat, AT_FDCWD, path, 0) == 0) return 0;
  if (errno != EBUSY) return -1;
  struct stat status {};
  if (::syscall(SYS_truncate, path, 0L) < 0 || ::syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) < 0) {
    errno = EBUSY;
    return -1;
  }
  emptied_file() = {status.st_dev, status.st_ino};
  return 0;
}

int git_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int file = open_or_take_emptied(path, flags, rest);
  va_end(rest);
  return file;
}
