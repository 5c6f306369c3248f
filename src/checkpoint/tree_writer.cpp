#include "checkpoint/tree_writer.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

// For whoever has a swapped-out file open to finish a save.
constexpr std::chrono::milliseconds kSaveTime{200};

// False if `to` exists, or `from` does not.
bool rename_unless_taken(int directory, const std::string& from, const std::string& to) {
  if (::renameat2(directory, from.c_str(), directory, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  // Network file systems take no flags.
  if (errno == EINVAL) {
    if (status_at(directory, to)) return false;
    if (::renameat(directory, from.c_str(), directory, to.c_str()) == 0) return true;
  }
  if (errno != EEXIST && errno != ENOENT) throw os_error(errno, "rename it");
  return false;
}

// False if `name` does not exist. `spare` is a free name.
bool exchange(int directory, const std::string& ours, const std::string& name, const std::string& spare) {
  if (::renameat2(directory, ours.c_str(), directory, name.c_str(), RENAME_EXCHANGE) == 0) return true;
  if (errno == ENOENT) return false;
  if (errno != EINVAL) throw os_error(errno, "put it in place");
  return rename_unless_taken(directory, ours, spare) && rename_unless_taken(directory, name, ours) &&
         rename_unless_taken(directory, spare, name);
}

// The kernel gives no lease on such a file.
bool is_open_for_writing(int directory, const std::string& name) {
  const Fd file(::openat(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  // The usual signal for a broken lease would end this process.
  return file && ::fcntl(file.get(), F_SETSIG, SIGURG) == 0 && ::fcntl(file.get(), F_SETLEASE, F_RDLCK) < 0 &&
         errno == EAGAIN;
}

// By descriptor, so that a symlink swapped in meanwhile cannot redirect the change.
bool set_file_mode(int directory, const std::string& name, mode_t mode) {
  const Fd handle = open_if_exists(directory, name, O_PATH | O_NOFOLLOW);
  return handle && S_ISREG(status_of(handle).st_mode) && ::chmod(path_of(handle).c_str(), mode) == 0;
}

TreeEntry read_even_if_closed(CheckpointStore& store, int directory, const std::string& name,
                              std::string_view path, Omission omission) {
  TreeEntry entry = read_leaf(store, directory, name, path, omission);
  const mode_t mode = entry.mode;
  if (entry.omission != Omission::kUnreadable || (mode & S_IRUSR) != 0 ||
      !set_file_mode(directory, name, mode | S_IRUSR))
    return entry;
  entry = read_leaf(store, directory, name, path, omission);
  set_file_mode(directory, name, entry.mode = mode);
  return entry;
}

// Whenever it is interrupted, no ref names an object that is still to come.
int turn_of(const TreeChange& change) {
  const std::string_view in_repository = within_repository(change.path.str());
  if (change.after.is_directory()) return 0;
  if (in_repository.empty() || in_repository.starts_with("objects/")) return 1;
  return in_repository == "HEAD" ? 3 : 2;
}

}  // namespace

TreeWriter::~TreeWriter() {
  try {
    restore_modes();
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, "a directory stays open to its owner", error);
  }
}

void TreeWriter::restore_modes() {
  entered_.clear();
  for (auto next = final_modes_.rbegin(); next != final_modes_.rend(); ++next) {
    if (const Fd directory = place_.open_directory(next->first))
      ::chmod(path_of(directory).c_str(), next->second);
  }
  final_modes_.clear();
}

int TreeWriter::enter(const RelPath& directory, bool to_write) {
  const auto open_to_owner = [&](const RelPath& path, const Fd& handle, mode_t needed) {
    const mode_t mode = status_of(handle).st_mode & 07777;
    if ((mode & needed) != needed && ::geteuid() != 0 && ::chmod(path_of(handle).c_str(), mode | needed) == 0)
      final_modes_.try_emplace(path, mode);
  };
  while (!entered_.empty() && !directory.is_within(entered_.back().first)) entered_.pop_back();
  while (entered_.empty() || entered_.back().first != directory) {
    const RelPath next =
        entered_.empty() ? RelPath() : entered_.back().first / directory.names()[entered_.size() - 1];
    Fd handle = entered_.size() < 2 ? place_.open_directory(next)
                                    : open_if_exists(entered_.back().second.get(), name_of(next),
                                                     O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (!handle) return -1;
    open_to_owner(next, handle, S_IRUSR | S_IXUSR);
    entered_.emplace_back(next, std::move(handle));
  }
  if (to_write) open_to_owner(directory, entered_.back().second, S_IRWXU);
  return entered_.back().second.get();
}

TreeEntry TreeWriter::read(const RelPath& path) {
  const int directory = enter(path.parent(), false);
  const bool grafted = path.str() == ".git" && !place_.repository.empty();
  const auto status =
      directory < 0 ? std::nullopt : status_at(directory, grafted ? place_.repository : name_of(path));
  if (!status) return {};
  if (place_.hidden.contains(path.str())) return {.kind = EntryKind::kFile, .omission = Omission::kHidden};
  if (S_ISDIR(status->st_mode)) return {.kind = EntryKind::kDirectory, .mode = status->st_mode & 03777};
  return read_even_if_closed(store_, directory, name_of(path), path.str(), Omission::kNone);
}

std::vector<std::pair<std::string, bool>> TreeWriter::list(const RelPath& directory) {
  const int handle = enter(directory, false);
  return handle < 0 ? std::vector<std::pair<std::string, bool>>() : list_dir_with_kinds(handle);
}

std::string TreeWriter::aside_name(const RelPath& path) const {
  return fmt::format("{}-{:016x}", draft_name(), XXH3_64bits(path.str().data(), path.str().size()));
}

bool TreeWriter::holds(int directory, const std::string& name, const TreeEntry& expected) {
  return expected.is_leaf() &&
         same_content(read_even_if_closed(store_, directory, name, "", Omission::kIgnored), expected);
}

void TreeWriter::give_away(int directory, const std::string& name,
                           const std::optional<FileStatus>& like) const {
  const FileStatus owner = like.value_or(owner_);
  if (::geteuid() == 0)
    check(::fchownat(directory, name.c_str(), owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW),
          "set its owner");
}

void TreeWriter::rescue(int directory, const RelPath& path) {
  const std::string name = fmt::format("{}.saved-{}", name_of(path).substr(0, 200), token_);
  if (rename_unless_taken(directory, aside_name(path), name))
    notes_.push_back(
        fmt::format("{} was saved just as it was replaced. That version is now {}", path.str(), name));
}

bool TreeWriter::release_old(const TreeChange& change, bool may_wait) {
  const int directory = enter(change.path.parent(), true);
  if (directory < 0) return false;
  const std::string aside = aside_name(change.path);
  if (may_wait && is_open_for_writing(directory, aside)) {
    still_open_.push_back(change);
    return true;
  }
  const bool expected = holds(directory, aside, change.before);
  if (!expected && rename_unless_taken(directory, aside, name_of(change.path))) return false;
  if (expected || (change.after.is_leaf() && exchange(directory, aside, name_of(change.path), draft_name()) &&
                   !is_open_for_writing(directory, aside) && holds(directory, aside, change.after))) {
    check(::unlinkat(directory, aside.c_str(), 0), "remove its old version");
  } else {
    rescue(directory, change.path);
  }
  return expected;
}

bool TreeWriter::remove(const TreeChange& change) {
  const int directory = enter(change.path.parent(), true);
  const std::string name = name_of(change.path);
  if (directory < 0) return true;
  if (!change.before.is_directory())
    return !rename_unless_taken(directory, name, aside_name(change.path)) || release_old(change, true);
  if (::unlinkat(directory, name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT) return true;
  if (errno != ENOTEMPTY && errno != ENOTDIR) throw os_error(errno, "remove it");
  return false;
}

bool TreeWriter::make_directory(const TreeChange& change) {
  const int directory = enter(change.path.parent(), true);
  const std::string name = name_of(change.path);
  if (directory < 0) return false;
  if (!change.before.is_directory()) {
    if (::mkdirat(directory, name.c_str(), change.after.mode | S_IRWXU) == 0) {
      give_away(directory, name, {});
    } else if (errno != EEXIST) {
      throw os_error(errno, "create it");
    }
  }
  final_modes_[change.path] = change.after.mode;
  return enter(change.path, false) >= 0;
}

void TreeWriter::write_draft(int directory, const TreeChange& change) {
  const TreeEntry& entry = change.after;
  const std::string draft = draft_name();
  if (entry.kind == EntryKind::kSymlink) {
    check(::symlinkat(store_.read(entry).c_str(), directory, draft.c_str()), "create it");
    return give_away(directory, draft, {});
  }
  const Fd file = open_at(directory, draft, O_WRONLY | O_CREAT | O_EXCL);
  const ChunkSink put = [&](const Chunk& chunk) {
    if (!chunk.is_manifest) write_sparsely(file, chunk.bytes, chunk.offset);
  };
  if (entry.is_kept()) {
    store_.read(entry, put);
  } else if (const Fd from = source_ != nullptr ? source_->open_file(change.path) : Fd();
             !from || cut_into_chunks(store_.seed(), from, entry.size, put).id != entry.id) {
    throw Error(fmt::format("it has changed since the checkpoint, which has no copy as it {}",
                            describe(entry.omission)));
  }
  check(::ftruncate(file.get(), static_cast<off_t>(entry.size)), "write it");
  give_away(
      directory, draft,
      change.before.kind == EntryKind::kFile ? status_at(directory, name_of(change.path)) : std::nullopt);
  check(::fchmod(file.get(), entry.mode), "set its mode");
}

bool TreeWriter::put_leaf(const TreeChange& change) {
  const int directory = enter(change.path.parent(), true);
  const std::string name = name_of(change.path);
  if (directory < 0) return false;
  if (same_content(change.before, change.after)) return set_file_mode(directory, name, change.after.mode);
  // The draft's name only ever holds our own bytes. The other may hold the user's.
  const std::string aside = aside_name(change.path);
  bool placed = false;
  try {
    write_draft(directory, change);
    placed = change.before.is_leaf() ? rename_unless_taken(directory, draft_name(), aside) &&
                                           exchange(directory, aside, name, draft_name())
                                     : rename_unless_taken(directory, draft_name(), name);
  } catch (const Error&) {
    clear_up({change}, token_);
    throw;
  }
  if (!placed) clear_up({change}, token_);
  return placed && (!change.before.is_leaf() || release_old(change, true));
}

TreeWriter::Outcome TreeWriter::write(const std::vector<TreeChange>& changes, const std::string& token) {
  token_ = token;
  owner_ = status_of(open_dir(place_.root));
  Outcome outcome;
  std::set<RelPath> done;
  const auto attempt = [&](const TreeChange& change, const std::function<bool()>& step) {
    try {
      if (outcome.raced.contains(change.path)) return;
      (step() ? done : outcome.raced).insert(change.path);
    } catch (const Error& error) {
      if (outcome.failure.empty()) outcome.failure = error.within(change.path.str()).what();
      done.erase(change.path);
    }
  };
  const auto settle_open_files = [&] {
    if (!still_open_.empty()) std::this_thread::sleep_for(kSaveTime);
    for (const TreeChange& change : std::exchange(still_open_, {}))
      attempt(change, [&] { return release_old(change, false); });
  };

  // Files, and then the directories that they leave empty.
  for (const bool directories : {false, true}) {
    for (auto change = changes.rbegin(); change != changes.rend() && outcome.failure.empty(); ++change) {
      if (!change->before.is_absent() && change->before.is_directory() == directories &&
          (directories ? !change->after.is_directory() : !change->after.is_leaf()))
        attempt(*change, [&] { return remove(*change); });
    }
    settle_open_files();
  }
  std::vector<const TreeChange*> additions;
  for (const TreeChange& change : changes) {
    if (!change.after.is_absent()) additions.push_back(&change);
  }
  std::ranges::stable_sort(additions, {}, [](const TreeChange* change) { return turn_of(*change); });
  for (const TreeChange* change : additions) {
    done.erase(change->path);
    if (outcome.failure.empty())
      attempt(*change,
              [&] { return change->after.is_directory() ? make_directory(*change) : put_leaf(*change); });
  }
  settle_open_files();
  restore_modes();
  std::ranges::copy_if(changes, std::back_inserter(outcome.done), [&](const TreeChange& change) {
    return done.contains(change.path) && !outcome.raced.contains(change.path);
  });
  outcome.notes = std::exchange(notes_, {});
  return outcome;
}

std::vector<std::string> TreeWriter::clear_up(const std::vector<TreeChange>& changes,
                                              const std::string& token) {
  token_ = token;
  for (const TreeChange& change : changes) {
    const int directory = enter(change.path.parent(), false);
    const std::string aside = aside_name(change.path);
    if (directory < 0) continue;
    ::unlinkat(directory, draft_name().c_str(), 0);
    if (!status_at(directory, aside)) continue;
    if (holds(directory, aside, change.before) || holds(directory, aside, change.after)) {
      ::unlinkat(directory, aside.c_str(), 0);
    } else if (!rename_unless_taken(directory, aside, name_of(change.path))) {
      rescue(directory, change.path);
    }
  }
  return notes_;
}

}  // namespace ironctl
