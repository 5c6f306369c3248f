#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace ironctl {

using FileStatus = struct stat;

constexpr size_t kMaxSmallFile = size_t{4} << 20;

Fd open_at(int dir, const std::string& path, int flags, mode_t mode = 0600);
// Empty where the path does not exist; any other failure throws.
Fd open_if_exists(int dir, const std::string& path, int flags);
Fd open_dir(const std::string& path);

FileStatus status_of(const Fd& fd);
// Of the entry itself: a symlink is not followed.
std::optional<FileStatus> status_at(int dir, const std::string& path);
bool exists(const std::string& path);
bool same_file(const FileStatus& a, const FileStatus& b);
// Whether the open file still has this name.
bool is_still_at(const Fd& fd, const std::string& path);
// Differs once the file has been changed or replaced. It can be part of a file's name.
std::string change_stamp(const FileStatus& status);
std::string read_link(int dir, const std::string& path);
// Absolute, with no symlinks. The path must exist.
std::string real_path(const std::string& path);
// The same for as much of the path as exists.
std::string real_path_so_far(const std::string& path);
bool is_directory(const std::string& path);
bool is_symlink(const std::string& path);
// By which an open file can be named.
std::string path_of(const Fd& fd);
// Sorted, without "." and "..".
std::vector<std::string> list_dir(int dir);
// The same, with nothing for a directory that is missing; or also for one that cannot be read.
std::vector<std::string> list_dir_if_exists(const std::string& path);
std::vector<std::string> list_dir_if_readable(const std::string& path);
// In the disk's order, and with whether each is a directory.
std::vector<std::pair<std::string, bool>> list_dir_with_kinds(int dir);

std::string read_to_end(int fd, std::string_view subject, size_t limit = kMaxSmallFile);
std::string read_file(const std::string& path, size_t limit = kMaxSmallFile);
// Nothing where the file is missing or unreadable, as files of /proc and /sys may be at any moment.
std::optional<std::string> try_read_file(const std::string& path);
void write_file(const std::string& path, std::string_view content, mode_t mode = 0600);
// For the kernel's control files, which exist already and take one write.
void write_control_file(const std::string& path, std::string_view content);
// Readers see the old content or the new, never a part.
void replace_file(const std::string& path, std::string_view content, mode_t mode = 0600);
void replace_file(const std::string& path, mode_t mode, const std::function<void(const Fd&)>& write);

// Shares the blocks where the file system can.
void copy_content(const Fd& from, const Fd& to, std::string_view subject);

void make_dirs(const std::string& path, mode_t mode = 0700);
// Creates the directory if needed, and makes sure that it is this user's and unreadable for others.
void make_private_dir(const std::string& path);
// Follows no symlink, copes with any depth and with read-only directories, and accepts a missing path.
void remove_tree(int dir, const std::string& name);

// The lock lasts until the descriptor closes. `operation` is flock's; with LOCK_NB, false means taken.
bool lock_file(const Fd& fd, int operation);
// The same for one byte, and it never waits. `type` is F_RDLCK or F_WRLCK. It is independent of lock_file().
bool lock_byte(const Fd& fd, off_t byte, short type);
// Whether any other descriptor holds a lock on it. Asking takes none, and so disturbs nobody.
bool is_byte_locked(const Fd& fd, off_t byte);

}  // namespace ironctl
