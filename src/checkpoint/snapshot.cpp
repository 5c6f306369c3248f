#include "checkpoint/snapshot.hpp"

#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "base/error.hpp"
#include "base/text.hpp"
#include "checkpoint/ignore.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

// describe() and docs/undo.md have these numbers too.
constexpr uint64_t kMaxKeptFile = 256 * kMiB;
constexpr uint64_t kMaxKeptGitFile = 2 * kGiB;
constexpr uint64_t kMaxIgnoredBytes = kMiB;
constexpr int64_t kMaxIgnoredEntries = 256;

constexpr int kMostScanThreads = 8;
constexpr uint64_t kNanoseconds = 1'000'000'000;
constexpr int kListFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

uint64_t in_nanoseconds(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * kNanoseconds + time.tv_nsec;
}

// The change time, or 0 if a later write could still get the same one. Ask before reading the file.
uint64_t settled_stamp(const FileStatus& status) {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  // Some file systems count in hundredths of a second, and some in twos of seconds.
  const uint64_t step = status.st_ctim.tv_nsec == 0 ? 2 * kNanoseconds : kNanoseconds / 100;
  const uint64_t stamp = in_nanoseconds(status.st_ctim);
  return stamp + step < in_nanoseconds(now) ? stamp : 0;
}

bool has_stamp(const TreeEntry& entry, const FileStatus& status) {
  return entry.stamp != 0 && entry.stamp == in_nanoseconds(status.st_ctim) && entry.inode == status.st_ino;
}

// Holes cost nothing.
uint64_t bytes_on_disk(const FileStatus& status) {
  constexpr uint64_t kBlock = 512;
  const auto size = static_cast<uint64_t>(status.st_size);
  return size <= kMaxIgnoredBytes ? size : std::min(size, status.st_blocks * kBlock);
}

Omission limit_on(const CheckpointStore& store, const FileStatus& status, bool in_git_dir) {
  if (bytes_on_disk(status) > (in_git_dir ? kMaxKeptGitFile : kMaxKeptFile)) return Omission::kTooLarge;
  return store.has_room(bytes_on_disk(status)) ? Omission::kNone : Omission::kNoRoom;
}

TreeEntry entry_for(const std::string& name, const FileStatus& status, Omission omission) {
  const EntryKind kind = S_ISDIR(status.st_mode)   ? EntryKind::kDirectory
                         : S_ISLNK(status.st_mode) ? EntryKind::kSymlink
                                                   : EntryKind::kFile;
  return {.name = name,
          .kind = kind,
          .omission = omission,
          .mode = status.st_mode & (S_ISDIR(status.st_mode) ? 03777U : 0777U),
          .size = S_ISDIR(status.st_mode) ? 0 : static_cast<uint64_t>(status.st_size),
          .inode = status.st_ino,
          .stamp = omission == Omission::kNone ? settled_stamp(status) : in_nanoseconds(status.st_ctim)};
}

// A write through mmap changes no time there.
bool is_in_memory(const Fd& directory) {
  struct statfs system {};
  return ::fstatfs(directory.get(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

struct IgnoredBudget {
  int64_t entries = kMaxIgnoredEntries;
  int64_t bytes = kMaxIgnoredBytes;
};

bool fits_budget(int parent, const std::string& name, IgnoredBudget& budget) {
  const Fd directory(::openat(parent, name.c_str(), kListFlags));
  if (!directory) return false;
  const auto entries = list_dir_with_kinds(directory.get());
  if ((budget.entries -= std::ssize(entries)) < 0) return false;
  return std::ranges::all_of(entries, [&](const auto& entry) {
    FileStatus status{};
    if (entry.second) return fits_budget(directory.get(), entry.first, budget);
    ::fstatat(directory.get(), entry.first.c_str(), &status, AT_SYMLINK_NOFOLLOW);
    return (budget.bytes -= status.st_size) >= 0;
  });
}

int usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

class Scanner {
 public:
  Scanner(CheckpointStore& store, const TreePlace& place, SnapshotUse use, std::stop_token stop)
      : store_(store), place_(place), use_(use), stop_(std::move(stop)) {}

  Snapshot run(const TreeEntry& cache) {
    const Level above{.fd = AT_FDCWD, .rules = IgnoreRules::above(place_.workspace)};
    FileStatus status{};
    check(::lstat(place_.root.c_str(), &status), "examine", place_.root);
    Snapshot snapshot{read_directory(above, place_.root, "", status, &cache)};
    if (snapshot.root.is_opaque() || snapshot.root.is_absent()) throw Error("cannot read " + place_.root);
    snapshot.root.name.clear();
    snapshot.failures = std::move(failures_);
    std::ranges::sort(snapshot.failures);
    return snapshot;
  }

 private:
  // What holds for all the entries of one directory.
  struct Level {
    int fd = -1;
    std::string prefix;
    size_t depth = 0;
    dev_t device = 0;
    bool trusts_stamps = false;
    IgnoreRules rules;
    bool index_unchanged = false;  // since the cache was made
    bool in_git_dir = false;
    bool ignored = false;                // and looked at only for the files that git tracks
    std::optional<Omission> everything;  // takes the place of the ignore rules
  };
  // An entry, or nothing if it is as the cache has it.
  using Update = std::optional<TreeEntry>;

  static Update unless_same(TreeEntry entry, const TreeEntry* old) {
    return old != nullptr && *old == entry ? Update() : Update(std::move(entry));
  }

  Update visit(const Level& level, const std::string& name, const TreeEntry* old) {
    FileStatus status{};
    const bool grafted = level.depth == 1 && !place_.repository.empty() && name == ".git";
    const std::string& place = grafted ? place_.repository : name;
    if (::fstatat(level.fd, place.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) {
      if (errno == ENOENT) return TreeEntry();
      return unless_same(failed({name, EntryKind::kFile, Omission::kUnreadable}, level), old);
    }
    if (!place_.hidden.empty() && place_.hidden.contains(level.prefix + name))
      return unless_same({name, entry_for(name, status, Omission::kHidden).kind, Omission::kHidden}, old);
    if (S_ISDIR(status.st_mode)) return unless_same(read_directory(level, place, name, status, old), old);
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) return TreeEntry();
    if (level.in_git_dir && name.ends_with(".lock")) return TreeEntry();

    const bool unchanged = old != nullptr && level.trusts_stamps && old->id && has_stamp(*old, status) &&
                           old->size == static_cast<uint64_t>(status.st_size);
    if (unchanged && old->is_kept()) return std::nullopt;
    const Omission omission = omission_of_file(level, name, status, old);
    if (unchanged && omission != Omission::kNone) return failed(*old, level), Update();
    if (use_ == SnapshotUse::kUndo && omission != Omission::kNone && omission != Omission::kNoRoom) {
      TreeEntry entry = entry_for(name, status, omission);
      // Or a log that keeps growing would change each snapshot. Undo needs them for one that was kept till
      // now.
      if (omission == Omission::kIgnored && (old == nullptr || !old->is_kept())) entry.size = entry.stamp = 0;
      return unless_same(failed(std::move(entry), level), old);
    }
    if ((status.st_mode & S_IRUSR) == 0) open_up(level.fd, name);
    TreeEntry entry = read_leaf(store_, level.fd, name, level.prefix + name, omission, stop_);
    if (!level.trusts_stamps) entry.stamp = 0;
    return unless_same(failed(std::move(entry), level), old);
  }

  // The index is large, so it is asked only if the answer may differ from the last time.
  static bool is_tracked(const Level& level, const std::string& path, const TreeEntry* old) {
    const bool was_untracked =
        old != nullptr && (old->omission == Omission::kIgnored || old->omission == Omission::kCache);
    return !(was_untracked && level.index_unchanged) && level.rules.tracks(path);
  }

  Omission omission_of_file(const Level& level, const std::string& name, const FileStatus& status,
                            const TreeEntry* old) const {
    if (level.everything.value_or(Omission::kNone) != Omission::kNone) return *level.everything;
    if (static_cast<uint64_t>(status.st_size) > kMaxIgnoredBytes && !level.everything &&
        (level.ignored || level.rules.matches(level.prefix + name, false)) &&
        !is_tracked(level, level.prefix + name, old))
      return Omission::kIgnored;
    return limit_on(store_, status, level.in_git_dir);
  }

  // Sets what the ignore rules say of the directory that `inner` is for.
  static void judge_directory(const Level& outer, Level& inner, const std::string& name,
                              const FileStatus& status, const TreeEntry* old) {
    const std::string path = outer.prefix + name;
    if (name == ".git") {
      inner.in_git_dir = true;
      inner.everything = Omission::kNone;
    }
    if (inner.everything || (!outer.ignored && !outer.rules.matches(path, true))) return;
    FileStatus tag{};
    IgnoredBudget budget;
    const bool cache = name == "__pycache__" ||
                       ::fstatat(outer.fd, (name + "/CACHEDIR.TAG").c_str(), &tag, AT_SYMLINK_NOFOLLOW) == 0;
    const bool was_large = old != nullptr && old->omission == Omission::kIgnored && has_stamp(*old, status);
    if (!cache && !was_large && fits_budget(outer.fd, name, budget)) {
      inner.everything = Omission::kNone;
    } else if (is_tracked(outer, path, old)) {
      inner.ignored = true;
    } else {
      inner.everything = cache ? Omission::kCache : Omission::kIgnored;
    }
  }

  TreeEntry read_directory(const Level& outer, const std::string& place, const std::string& name,
                           const FileStatus& status, const TreeEntry* old) {
    throw_if_stopped(stop_);
    Level level = outer;
    ++level.depth;
    if (outer.depth > 0) {
      level.prefix.append(name).push_back('/');
      judge_directory(outer, level, name, status, old);
    }
    if (use_ == SnapshotUse::kReview && outer.in_git_dir &&
        (within_repository(level.prefix) == "objects/" || within_repository(level.prefix) == "lfs/"))
      return {name, EntryKind::kDirectory, Omission::kHidden};
    if (use_ == SnapshotUse::kUndo && level.everything.value_or(Omission::kNone) != Omission::kNone) {
      TreeEntry entry = entry_for(name, status, *level.everything);
      if (entry.omission == Omission::kCache) entry.stamp = 0;
      return entry;
    }
    if (outer.depth > kMaxTreeDepth) return failed(entry_for(name, status, Omission::kTooDeep), outer);

    TreeEntry entry = entry_for(name, status, Omission::kNone);
    if ((status.st_mode & (S_IRUSR | S_IXUSR)) != (S_IRUSR | S_IXUSR)) open_up(outer.fd, place);
    const bool same_names =
        old != nullptr && old->is_directory() && old->is_kept() && has_stamp(*old, status);
    const Fd directory(::openat(outer.fd, place.c_str(), kListFlags | (same_names ? O_PATH : 0)));
    if (!directory && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) return {};
    if (!directory || (!same_names && ::faccessat(directory.get(), ".", X_OK, AT_EACCESS) < 0))
      return failed(entry_for(name, status, Omission::kUnreadable), outer);
    level.fd = directory.get();
    level.device = status.st_dev;
    if (level.device != outer.device) level.trusts_stamps = !is_in_memory(directory);

    const std::shared_ptr<const Listing> cached = store_.listing(old != nullptr ? *old : TreeEntry());
    std::vector<std::string> names;
    try {
      if (!same_names) names = list_dir(directory.get());
    } catch (const Error& error) {
      if (error.code() == ENOENT) return {};
      return failed(entry_for(name, status, Omission::kUnreadable), outer);
    }
    const auto has = [&](std::string_view wanted) {
      return same_names ? find_entry(*cached, wanted) != nullptr
                        : std::binary_search(names.begin(), names.end(), wanted);
    };
    if (!level.everything && has(".git")) enter_repository(level, *cached);
    if (!level.everything && has(".gitignore"))
      level.rules = level.rules.with_file_in(level.prefix, level.fd);

    std::optional<Listing> listing = read_entries(level, *cached, same_names ? nullptr : &names);
    const Content content = listing ? store_.put_listing(std::move(*listing)) : Content{old->id, old->size};
    entry.id = content.id;
    entry.size = content.size;
    return entry;
  }

  void enter_repository(Level& level, const Listing& cached) {
    level.rules = level.rules.in_repository(level.prefix, place_.root + "/" + level.prefix);
    level.ignored = false;
    const RelPath index = (level.prefix.empty() ? place_.own_git_dir : RelPath(".git")) / "index";
    TreeEntry old;
    for (const std::string& name : index.names()) {
      const auto listing = store_.listing(old);
      const TreeEntry* found = find_entry(name == ".git" ? cached : *listing, name);
      old = found != nullptr ? *found : TreeEntry();
    }
    FileStatus status{};
    level.index_unchanged =
        ::lstat(place_.host_path(RelPath(level.prefix + index.str())).c_str(), &status) == 0 &&
        has_stamp(old, status);
  }

  // With no `names`, those of the cache still hold, and nothing is returned if all the rest does too.
  std::optional<Listing> read_entries(const Level& level, const Listing& cached,
                                      const std::vector<std::string>* names) {
    const size_t count = names != nullptr ? names->size() : cached.size();
    const auto old_at = [&](size_t i) {
      return names != nullptr ? find_entry(cached, (*names)[i]) : &cached[i];
    };
    std::mutex mutex;
    std::map<size_t, TreeEntry> updates;
    const bool worth_sharing = count >= 256 || (names != nullptr && cached.empty() && count >= 8) ||
                               std::ranges::count_if(cached, &TreeEntry::is_directory) >= 2;
    share_out(count, worth_sharing, [&](size_t i) {
      if (Update update = visit(level, names != nullptr ? (*names)[i] : cached[i].name, old_at(i))) {
        const std::lock_guard lock(mutex);
        updates.emplace(i, std::move(*update));
      }
    });
    if (names == nullptr && updates.empty()) return std::nullopt;
    Listing listing;
    for (size_t i = 0; i < count; ++i) {
      const auto update = updates.find(i);
      const TreeEntry& entry = update != updates.end() ? update->second : *old_at(i);
      if (!entry.is_absent()) listing.push_back(entry);
    }
    return listing;
  }

  // Runs `step` for each number below `count`, with as many other threads as have nothing to do.
  void share_out(size_t count, bool worth_sharing, const auto& step) {
    if (!worth_sharing) {
      for (size_t i = 0; i < count; ++i) step(i);
      return;
    }
    std::atomic<size_t> next = 0;
    std::vector<std::future<void>> helpers;
    for (size_t i = 0; (i = next++) < count;) {
      if (i + 1 < count && spare_threads_ > 0) {
        --spare_threads_;
        // Where no thread can be had, get() does the work.
        helpers.push_back(std::async(std::launch::async | std::launch::deferred, [&] {
          for (size_t other = 0; (other = next++) < count;) step(other);
          ++spare_threads_;
        }));
      }
      step(i);
    }
    if (helpers.empty()) return;
    ++spare_threads_;
    for (std::future<void>& helper : helpers) helper.get();
    --spare_threads_;
  }

  // Never in the workspace itself.
  void open_up(int parent, const std::string& name) const {
    if (use_ != SnapshotUse::kReview || !place_.is_copy()) return;
    const Fd handle(::openat(parent, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    const mode_t mode = handle ? status_of(handle).st_mode : 0;
    if (S_ISDIR(mode) || S_ISREG(mode))
      ::chmod(path_of(handle).c_str(), (mode & 0777) | S_IRUSR | (S_ISDIR(mode) ? S_IXUSR : 0));
  }

  // Notes the entry if it is not kept although it should be.
  TreeEntry failed(TreeEntry entry, const Level& level) {
    if (entry.is_kept() || entry.omission == Omission::kIgnored || entry.omission == Omission::kCache)
      return entry;
    const std::lock_guard lock(failures_mutex_);
    failures_.push_back({level.prefix + entry.name, entry.omission});
    return entry;
  }

  CheckpointStore& store_;
  const TreePlace& place_;
  SnapshotUse use_;
  std::stop_token stop_;
  std::atomic<int> spare_threads_ = std::min(usable_cores(), kMostScanThreads) - 1;
  std::mutex failures_mutex_;
  std::vector<OmittedPath> failures_;
};

}  // namespace

Snapshot take_snapshot(CheckpointStore& store, const TreePlace& place, const TreeEntry& cache,
                       SnapshotUse use, const std::stop_token& stop) {
  return Scanner(store, place, use, stop).run(cache);
}

TreeEntry read_leaf(CheckpointStore& store, int directory, const std::string& name, std::string_view path,
                    Omission omission, const std::stop_token& stop) {
  throw_if_stopped(stop);
  const Fd file(::openat(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  FileStatus status{};
  if ((file ? ::fstat(file.get(), &status)
            : ::fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW)) < 0)
    return errno == ENOENT ? TreeEntry() : TreeEntry{name, EntryKind::kFile, Omission::kUnreadable};
  TreeEntry entry = entry_for(name, status, Omission::kNone);
  Content content;
  if (S_ISLNK(status.st_mode)) {
    std::array<char, PATH_MAX> target{};
    const ssize_t size = ::readlinkat(directory, name.c_str(), target.data(), target.size());
    if (size < 0) return {};
    content = store.put({target.data(), static_cast<size_t>(size)});
  } else if (!file || !S_ISREG(status.st_mode)) {
    return {name, EntryKind::kFile, Omission::kUnreadable, entry.mode};
  } else {
    entry.omission =
        omission != Omission::kNone ? omission : limit_on(store, status, !within_git_dir(path).empty());
    if (name == "index" && within_repository(path) == "index")
      entry.meaning =
          meaning_of_index(read_plain_file(directory, name, kMaxGitIndex).value_or(""), store.seed());
    content = entry.is_kept() ? store.put(file, entry.size, stop)
                              : cut_into_chunks(store.seed(), file, entry.size,
                                                [&](const Chunk&) { throw_if_stopped(stop); });
    if (entry.omission == Omission::kNoRoom && store.contains(content.id)) entry.omission = Omission::kNone;
  }
  entry.id = content.id;
  entry.size = content.size;
  return entry;
}

}  // namespace ironctl
