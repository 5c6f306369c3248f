#include "workspace/host_locks.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <set>

#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

// Empty if it is gone, or is no path.
HostPath target_of(const std::string& link) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlink(link.c_str(), target.data(), target.size());
  return size > 0 && target[0] == '/' ? HostPath({target.data(), static_cast<size_t>(size)}) : HostPath();
}

// gVisor keeps thousands of files open that a sandbox has used, in a root of its own, and locks none.
bool is_sandbox(const std::string& process) {
  FileStatus status{};
  return ::stat((process + "/root/usr").c_str(), &status) < 0;
}

bool is_database_open_for_writing(const std::string& descriptor) {
  constexpr std::string_view kSqliteHeader{"SQLite format 3\0", 16};
  // The link's own mode is that of the descriptor.
  FileStatus link{};
  if (::lstat(descriptor.c_str(), &link) < 0 || (link.st_mode & S_IWUSR) == 0) return false;
  const Fd file(::open(descriptor.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::string header(kSqliteHeader.size(), ' ');
  return ::read(file.get(), header.data(), header.size()) > 0 && header == kSqliteHeader;
}

}  // namespace

// "1: POSIX  ADVISORY  WRITE 41 08:01:1234 0 EOF"
std::vector<HostLock> parse_lock_table(std::string_view table) {
  std::vector<HostLock> locks;
  for (const std::string& line : split(table, '\n')) {
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() < 6 || (fields[1] != "POSIX" && fields[1] != "FLOCK" && fields[1] != "OFDLCK"))
      continue;
    const auto inode = to_integer(fields[5].substr(fields[5].rfind(':') + 1));
    const auto pid = to_integer(fields[4]);
    if (inode) locks.push_back({pid && *pid > 0 ? static_cast<int>(*pid) : -1, *inode});
  }
  return locks;
}

std::map<HostPath, std::string> HostLocks::find() {
  const auto is_inside = [this](const HostPath& path) {
    return std::ranges::any_of(directories_,
                               [&](const HostPath& directory) { return path.is_within(directory); });
  };
  std::vector<HostLock> locks = parse_lock_table(try_read_file("/proc/locks").value_or(""));
  std::erase_if(locks, [](const HostLock& lock) { return lock.pid == ::getpid(); });
  std::set<uint64_t> inodes;
  std::set<int> pids(holders_.begin(), holders_.end());
  // A lock can outlive the process that took it, in a child.
  bool search_all = false;
  for (const HostLock& lock : locks) {
    inodes.insert(lock.inode);
    if (std::ranges::binary_search(elsewhere_, lock)) continue;
    pids.insert(lock.pid);
    search_all = search_all || !exists(fmt::format("/proc/{}", lock.pid));
  }
  for (const std::string& name : list_dir_if_readable("/proc")) {
    const auto pid = to_integer(name);
    if (pid && (search_all || is_inside(target_of("/proc/" + name + "/cwd"))) && !is_sandbox("/proc/" + name))
      pids.insert(static_cast<int>(*pid));
  }
  pids.erase(::getpid());

  std::map<HostPath, std::string> files;
  holders_.clear();
  for (const int pid : pids) {
    const std::string process = fmt::format("/proc/{}", pid);
    for (const std::string& number :
         pid > 0 ? list_dir_if_readable(process + "/fd") : std::vector<std::string>()) {
      const std::string descriptor = fmt::format("{}/fd/{}", process, number);
      const HostPath path = target_of(descriptor);
      FileStatus open{};
      FileStatus named{};
      if (!is_inside(path) || ::stat(descriptor.c_str(), &open) < 0 ||
          ::lstat(path.str().c_str(), &named) < 0 || !S_ISREG(open.st_mode) || !same_file(open, named))
        continue;
      const bool has_lock =
          inodes.contains(open.st_ino) &&
          contains(try_read_file(fmt::format("{}/fdinfo/{}", process, number)).value_or(""), "lock:");
      if (!has_lock && (is_sandbox(process) || !is_database_open_for_writing(descriptor))) continue;
      const std::string holder =
          fmt::format("{} (pid {})", trim(try_read_file(process + "/comm").value_or("")), pid);
      files[path] = holder;
      for (const char* companion : {"-wal", "-shm"}) {
        if (exists(path.str() + companion) && !is_symlink(path.str() + companion))
          files[HostPath(path.str() + companion)] = holder;
      }
      holders_.push_back(pid);
      std::erase_if(locks, [&](const HostLock& lock) { return lock.inode == open.st_ino; });
    }
  }
  std::ranges::sort(locks);
  elsewhere_ = std::move(locks);
  return files;
}

}  // namespace ironctl
