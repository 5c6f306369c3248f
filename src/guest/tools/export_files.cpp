// The tools that send files out of the root.

#include <fcntl.h>
#include <glob.h>
#include <mntent.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <memory>

#include "base/error.hpp"
#include "guest/tools/tools.hpp"
#include "wire/tree_stream.hpp"

namespace ironctl::guest {
namespace {

constexpr const char* kMarkFile = "/dev/.ironctl-mark";

int64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// gVisor's monotonic clock starts with the sandbox.
int64_t time_of_boot() {
  timespec now{};
  timespec up{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  ::clock_gettime(CLOCK_MONOTONIC, &up);
  return nanoseconds_of(now) - nanoseconds_of(up);
}

Fd open_directory_at(int parent, const std::string& name, const std::string& path) {
  return Fd(
      check(::openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), "open", path));
}

// To change anything, the overlay first makes its own copy of each directory above it. So a directory whose
// ctime is from before the boot has nothing new below it, and most of the image is never looked at.
class ChangeFinder {
 public:
  using Marks = std::map<std::string, std::array<uint64_t, 2>>;

  ChangeFinder(Marks before, bool only_directories)
      : before_(std::move(before)), only_directories_(only_directories) {}

  Marks write_all_changes() {
    struct stat status {};
    check(::lstat("/", &status), "examine /");
    visit_directory(open_directory_at(AT_FDCWD, "/", "/"), "", status);
    out_.finish();
    return std::move(now_);
  }

 private:
  bool has_changed(const std::string& path, const struct stat& status) {
    const auto& mark = now_[path] = {status.st_ino, static_cast<uint64_t>(nanoseconds_of(status.st_ctim))};
    return !before_.contains(path) || before_.at(path) != mark;
  }

  void write_parents() {
    for (; parents_written_ < parents_.size(); ++parents_written_) out_.add(parents_[parents_written_]);
  }

  void visit_directory(const Fd& directory, const std::string& path, const struct stat& own) {
    const Words names = wire::names_in(directory.get(), path);
    wire::TreeItem& item = parents_.emplace_back(wire::item_for(own, path.empty() ? "/" : path));
    item.kind = wire::TreeItem::Kind::kDirectory;
    if (has_changed(path, own)) {
      item.names = names;
      write_parents();
    }
    for (const std::string& name : names) {
      const std::string below = std::string(path).append("/").append(name);
      struct stat status {};
      if (foreign_.contains(below) ||
          ::fstatat(directory.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0 ||
          nanoseconds_of(status.st_ctim) < boot_)
        continue;
      if (S_ISDIR(status.st_mode)) {
        visit_directory(open_directory_at(directory.get(), name, below), below, status);
      } else if (has_changed(below, status) && !only_directories_) {
        write_parents();
        out_.add_entry(directory.get(), name, status, below);
      }
    }
    parents_.pop_back();
    parents_written_ = std::min(parents_written_, parents_.size());
  }

  const Marks before_;
  const bool only_directories_;
  const int64_t boot_ = time_of_boot();
  const std::set<std::string> foreign_ = foreign_paths();
  Marks now_;
  std::vector<wire::TreeItem> parents_;
  size_t parents_written_ = 0;
  wire::ItemWriter out_{STDOUT_FILENO};
};

// `place` is where it is in the root, and `path` what the stream calls it.
void write_tree(wire::ItemWriter& out, const std::set<std::string>& foreign, const std::string& place,
                const std::string& path) {
  struct stat status {};
  if (foreign.contains(place)) return;
  check(::lstat(place.c_str(), &status), "examine", place);
  if (!S_ISDIR(status.st_mode) && path.empty()) throw Error(place + " is no directory");
  out.add_entry(AT_FDCWD, place, status, path);
  if (!S_ISDIR(status.st_mode)) return;
  const Words names = wire::names_in(open_directory_at(AT_FDCWD, place, place).get(), place);
  for (const std::string& name : names)
    write_tree(out, foreign, std::filesystem::path(place) / name, std::filesystem::path(path) / name);
}

}  // namespace

std::set<std::string> foreign_paths() {
  std::set<std::string> paths{wire::kCacheMounts, kDpkgSettings};
  const std::unique_ptr<FILE, int (*)(FILE*)> table(::setmntent("/proc/self/mounts", "r"), ::endmntent);
  if (!table) throw os_error(errno, "read the mount table");
  while (const mntent* mount = ::getmntent(table.get())) paths.emplace(mount->mnt_dir);
  paths.erase("/");
  if (std::error_code none;
      std::filesystem::read_symlink("/usr/local/bin/sudo", none) == program_invocation_name)
    paths.emplace("/usr/local/bin/sudo");
  return paths;
}

int run_changes(const Words& words) {
  ChangeFinder::Marks before;
  if (words == Words{"since-mark"}) {
    std::ifstream file(kMarkFile);
    before = wire::decode<ChangeFinder::Marks>(std::string(std::istreambuf_iterator<char>(file), {}));
  }
  const ChangeFinder::Marks now = ChangeFinder(std::move(before), words == Words{"mark"}).write_all_changes();
  if (!words.empty() && !(std::ofstream(kMarkFile) << wire::encode(now)).flush())
    throw os_error(errno, "write", kMarkFile);
  return 0;
}

int run_sources(const Words& words) {
  const std::set<std::string> foreign = foreign_paths();
  wire::ItemWriter out(STDOUT_FILENO);
  for (const std::string& pattern : words) {
    glob_t found{};
    ::glob(pattern.c_str(), GLOB_PERIOD, nullptr, &found);
    const Words matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    ::globfree(&found);
    if (matches.empty() && pattern.find_first_of("*?[") == std::string::npos)
      throw os_error(ENOENT, "find", pattern);
    for (const std::filesystem::path match : matches) {
      if (match.filename() == "." || match.filename() == "..") continue;
      const std::filesystem::path real = std::filesystem::canonical(match);
      write_tree(out, foreign, real, std::filesystem::is_directory(real) ? "" : match.filename());
    }
  }
  out.finish();
  return 0;
}

}  // namespace ironctl::guest
