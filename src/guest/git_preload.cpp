// A library that is preloaded into git, and into nothing else.
//
// git never writes a file in place: it renames a new one over it, or removes it and creates it again. Both
// fail with EBUSY on a mount point, and the sandbox's own version of a protected file is one. Only then does
// this step in, and write in place. A file that git has removed stays there, emptied, and is hidden from git.
// It also spares git from reading unchanged files again, as git_index_memory.hpp says. It gives git no right
// that any command lacks.
//
// It must load beside any libc, so it is linked to none, and uses only symbols that all of them have.

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

#include "guest/git_index_memory.hpp"
#include "wire/removed_file.hpp"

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

bool is_removed(int directory, const char* path) {
  struct stat status {};
  return ::syscall(SYS_newfstatat, directory, path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         ironctl::wire::counts_as_removed(status);
}

// To examine every file that git lists would double its time. These are the names that protected files have.
bool can_be_hidden(const char* path) {
  const char* slash = ::strrchr(path, '/');
  const char* name = slash == nullptr ? path : slash + 1;
  const auto starts_with = [&](const char* start) { return ::strncmp(name, start, ::strlen(start)) == 0; };
  return starts_with(".") || starts_with("settings.") || starts_with("opencode.");
}

int open_or_take_removed(const char* path, int flags, va_list rest) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  const int file = open_file(path, flags, mode);
  if (file >= 0 || errno != EEXIST) return file;
  if (!is_removed(AT_FDCWD, path)) {
    errno = EEXIST;
    return -1;
  }
  ::syscall(SYS_utimensat, AT_FDCWD, path, nullptr, 0);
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
#pragma GCC visibility push(default)
extern "C" {
int git_rename(const char* from, const char* to) asm("rename");
int git_unlink(const char* path) asm("unlink");
int git_open(const char* path, int flags, ...) asm("open");
int git_open64(const char* path, int flags, ...) asm("open64") __attribute__((alias("open")));
int git_rmdir(const char* path) asm("rmdir");
// Only glibc's git calls these. There `readdir` is a second name for the real one, which spares a need for
// dlsym.
dirent* git_readdir(DIR* directory) asm("readdir64");
dirent* real_readdir(DIR* directory) asm("readdir");
int git_lstat(const char* path, struct stat* status) asm("lstat64");
int git_old_lstat(int version, const char* path, struct stat* status) asm("__lxstat64");
void* git_mmap(void* place, size_t size, int access, int flags, int file, off_t offset) asm("mmap64");
}
#pragma GCC visibility pop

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
  const timespec times[] = {{0, UTIME_OMIT}, ironctl::wire::kRemovedFileTime};
  if (::syscall(SYS_truncate, path, 0L) == 0 && ::syscall(SYS_utimensat, AT_FDCWD, path, times, 0) == 0)
    return 0;
  errno = EBUSY;
  return -1;
}

// git minds no empty directory that stays.
int git_rmdir(const char* path) {
  if (::syscall(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR) == 0) return 0;
  if (errno != EBUSY) return -1;
  DIR* directory = ::opendir(path);
  const dirent* entry = nullptr;
  while (directory != nullptr && (entry = git_readdir(directory)) != nullptr) {
    if (::strcmp(entry->d_name, ".") != 0 && ::strcmp(entry->d_name, "..") != 0) break;
  }
  const bool is_empty = directory != nullptr && entry == nullptr;
  if (directory != nullptr) ::closedir(directory);
  errno = EBUSY;
  return is_empty ? 0 : -1;
}

dirent* git_readdir(DIR* directory) {
  for (const int error = errno;; errno = error) {
    dirent* entry = real_readdir(directory);
    if (entry == nullptr || entry->d_type == DT_DIR || !can_be_hidden(entry->d_name)) return entry;
    if (is_removed(::dirfd(directory), entry->d_name)) continue;
    errno = error;
    return entry;
  }
}

int git_lstat(const char* path, struct stat* status) {
  if (::syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW) < 0) return -1;
  if (ironctl::wire::counts_as_removed(*status) && can_be_hidden(path)) {
    errno = ENOENT;
    return -1;
  }
  ironctl::guest::restore_indexed_identity(path, *status);
  return 0;
}

void* git_mmap(void* place, size_t size, int access, int flags, int file, off_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* bytes = reinterpret_cast<void*>(::syscall(SYS_mmap, place, size, access, flags, file, offset));
  if (bytes != MAP_FAILED && access == PROT_READ && file >= 0 && offset == 0)
    ironctl::guest::remember_index(static_cast<const unsigned char*>(bytes), size);
  return bytes;
}

int git_old_lstat(int /*version*/, const char* path, struct stat* status) {
  return git_lstat(path, status);
}

int git_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int file = open_or_take_removed(path, flags, rest);
  va_end(rest);
  return file;
}
