#include "workspace/guard.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "workspace/git.hpp"

namespace ironctl {
namespace {

// The kernel follows no more.
constexpr int kMostLinks = 40;
constexpr int kStep = O_PATH | O_DIRECTORY | O_NOFOLLOW;

// Nothing unless it is a small plain file that can be read.
std::optional<std::string> read_small_file(const Fd& parent, const std::string& name) {
  const Fd file(::openat(parent.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file || !S_ISREG(status_of(file).st_mode) || static_cast<uint64_t>(status_of(file).st_size) >= kMiB)
    return std::nullopt;
  return read_to_end(file.get(), name);
}

// The path with its first symlink replaced by what that says. Nothing if it has none.
std::optional<std::string> past_first_link(const std::string& path) {
  std::string so_far;
  for (const std::string& name : split(path, '/')) {
    const std::string directory = so_far;
    so_far += "/" + name;
    FileStatus status{};
    if (::lstat(so_far.c_str(), &status) < 0) break;
    if (S_ISLNK(status.st_mode))
      return absolute_path(read_link(AT_FDCWD, so_far) + path.substr(so_far.size()), directory);
  }
  return std::nullopt;
}

bool is_exec_line(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t\r\v\f"), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(" \t\r\v\f"));
  return word == "x" || word.starts_with("exec");
}

}  // namespace

std::string Guard::Stop::state() const {
  if (!status) return {};
  return fmt::format("{} {} {}", depth, status->st_mode & S_IFMT, status->st_ino);
}

Guard::Guard(std::vector<HostPath> writable, Quarantine quarantine, DirectoryWatch& watch,
             std::function<void(std::string)> on_note)
    : writable_(std::move(writable)),
      quarantine_(std::move(quarantine)),
      watch_(watch),
      on_note_(std::move(on_note)) {}

Guard::Stop Guard::walk(const Entry& entry, size_t length) {
  const auto on_change = [this](const DirectoryWatch::Change& /*change*/) { disturbed_ = true; };
  Stop stop{open_at(AT_FDCWD, entry.root, O_PATH | O_DIRECTORY), 0, entry.root, {}};
  for (;; ++stop.depth) {
    const std::string& name = entry.names[stop.depth];
    stop.path = stop.path / RelPath(name);
    // A command could otherwise keep a file from the quarantine by taking the permissions from its directory.
    grant_owner(stop.parent, S_IRUSR | S_IXUSR);
    watch_.add(path_of(stop.parent), name, "guard", on_change);
    stop.status = status_at(stop.parent.get(), name);
    if (!stop.status || !S_ISDIR(stop.status->st_mode)) return stop;
    if (stop.depth + 1 == length) {
      watch_.add(path_of(stop.parent) + "/" + name, "", "guard", on_change);
      return stop;
    }
    stop.parent = open_at(stop.parent.get(), name, kStep);
  }
}

void Guard::protect(const ProtectedPath& wanted) {
  if (writable_.empty()) return;
  const auto keep_as = [&](const std::string& path) { keep({path, wanted.handling, wanted.harmless}); };
  std::string path = absolute_path(wanted.path, "/");
  keep_as(path);
  // One link at a time, as keep() restores the permissions of the directories up to it.
  for (int links = 0; links < kMostLinks; ++links) {
    const std::optional<std::string> onward = past_first_link(path);
    if (!onward) break;
    path = *onward;
    keep_as(path);
  }
  if (path == wanted.path) return;
  // A ".." that follows a symlink leads elsewhere than it seems to.
  for (const std::string& step : links_and_end_of(wanted.path)) keep_as(step);
}

void Guard::keep(const ProtectedPath& wanted) {
  const HostPath path(wanted.path);
  const auto root = std::find_if(writable_.begin(), writable_.end(), [&](const HostPath& shown) {
    return path == shown || (path.is_within(shown) && is_directory(shown));
  });
  if (root == writable_.end() || entries_.contains(path)) return;
  Entry entry{*root, path.relative_to(*root).names(), wanted};
  adopt(entry);
  entries_.emplace(path, std::move(entry));
}

void Guard::reset() {
  entries_.clear();
}

void Guard::adopt(Entry& entry) {
  entry = {entry.root, entry.names, entry.rule};
  if (entry.names.empty()) {
    entry.cover = entry.root;
    return;
  }
  const Stop stop = walk(entry, entry.names.size());
  entry.state = stop.state();
  const bool is_link = stop.status && S_ISLNK(stop.status->st_mode);
  if (entry.rule.handling == ProtectedPath::Handling::kRebaseTodo && !is_link) {
    if (stop.depth + 1 == entry.names.size()) review_rebase_todo(stop, false);
  } else if (stop.status) {
    for (HostPath above = stop.path.parent(); above != entry.root; above = above.parent())
      entry.pins.push_back(above);
    if (is_link) entry.link = {stop.depth, read_link(stop.parent.get(), stop.path.name())};
    if (!is_link) entry.cover = stop.path;
  } else if (stop.depth > 0 && entry.names[0] == ".git") {
    entry.pins.push_back(entry.root / RelPath(".git"));
  }
}

std::map<HostPath, ProtectedPath> Guard::to_cover() const {
  std::map<HostPath, ProtectedPath> paths;
  for (const auto& [path, entry] : entries_) {
    // If they differ, it is a file in the middle of the path, as .git is in a linked worktree.
    if (!entry.cover.empty())
      paths.emplace(entry.cover, entry.cover == path ? entry.rule : ProtectedPath{entry.cover});
  }
  return paths;
}

std::set<HostPath> Guard::to_pin() const {
  std::set<HostPath> pins;
  for (const auto& [path, entry] : entries_) pins.insert(entry.pins.begin(), entry.pins.end());
  return pins;
}

std::vector<HostPath> Guard::paths() const {
  std::vector<HostPath> paths;
  paths.reserve(entries_.size());
  for (const auto& [path, entry] : entries_) paths.push_back(path);
  return paths;
}

std::vector<HostPath> Guard::unexplained() const {
  std::vector<HostPath> paths;
  for (const auto& [path, entry] : entries_) {
    if (entry.unexplained) paths.push_back(path);
  }
  return paths;
}

bool Guard::is_settled(Entry& entry, const Stop& stop, const Touches& touches) {
  return !touches.may_lag || std::exchange(entry.unexplained, stop.state()) == stop.state();
}

void Guard::confirm() {
  for (auto& [path, entry] : entries_) entry.confirmed = true;
}

bool Guard::review(const Touches& touches) {
  disturbed_ = false;
  bool adopted = false;
  for (auto& [path, entry] : entries_) {
    // A running command may be changing the very directories, so one failure proves nothing.
    for (int attempts = entry.names.empty() ? 0 : 3; attempts > 0;) {
      try {
        const std::optional<std::string> unexplained = entry.unexplained;
        if (entry.link ? review_link(entry, touches) : review(entry, touches)) {
          adopt(entry);
          adopted = true;
        }
        if (entry.unexplained == unexplained) entry.unexplained.reset();
        attempts = 0;
      } catch (const Error& error) {
        // For a moment, what gVisor has just created belongs to another user.
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        if (--attempts == 0)
          on_note_(fmt::format("the protected path {} could not be checked, so look at it yourself: {}", path,
                               error.what()));
      }
    }
  }
  return adopted;
}

bool Guard::review_link(Entry& entry, const Touches& touches) {
  const auto [depth, target] = entry.link.value_or(std::pair<size_t, std::string>());
  const Stop stop = walk(entry, depth + 1);
  const std::string name = stop.path.name();
  if (stop.depth == depth && stop.status && S_ISLNK(stop.status->st_mode) &&
      read_link(stop.parent.get(), name) == target)
    return false;
  if (!touches.lost_track && !touches.wrote(stop.path)) return is_settled(entry, stop, touches);
  if (stop.status) on_note_(quarantine_.move_in(stop.parent, stop.path));
  if (stop.depth != depth) return false;
  grant_owner(stop.parent, S_IRWXU);
  check(::symlinkat(target.c_str(), stop.parent.get(), name.c_str()), "restore", stop.path.str());
  give_to_owner_of(status_of(stop.parent), stop.parent.get(), name);
  on_note_(fmt::format("the protected symlink {} was put back", stop.path));
  return false;
}

bool Guard::review(Entry& entry, const Touches& touches) {
  const Stop stop = walk(entry, entry.names.size());
  const bool changed = stop.state() != entry.state;
  const bool was_covered = !entry.cover.empty();
  if (!stop.status) {
    entry.state.clear();
    return was_covered;
  }
  const mode_t mode = stop.status->st_mode;
  const bool arrived = stop.depth + 1 == entry.names.size();
  const bool safe_all_along = was_covered && !changed && entry.confirmed;
  const bool suspect =
      touches.wrote(stop.path) || (entry.is_commands && !changed) || (touches.lost_track && !safe_all_along);
  if (changed && !suspect && !is_settled(entry, stop, touches)) return false;
  if (!arrived && !S_ISLNK(mode) && stop.path.name() != ".git") {
    // A plain file in the middle of the path leads nowhere, except that git follows one named .git.
    entry.state = stop.state();
    return changed && !suspect;
  }
  bool adopt = changed && !suspect;
  std::optional<std::string> repaired;
  if (arrived && S_ISREG(mode) && entry.rule.handling == ProtectedPath::Handling::kRebaseTodo) {
    review_rebase_todo(stop, suspect);
    adopt = false;
  } else if (arrived && S_ISDIR(mode) && (!suspect || !entry.rule.harmless.empty() || was_covered)) {
    const bool has_users_files = review_directory(entry, stop, touches, suspect);
    adopt = adopt || (changed && was_covered) || (has_users_files && !was_covered);
  } else if (suspect && arrived && S_ISREG(mode) &&
             entry.rule.handling == ProtectedPath::Handling::kGitConfig) {
    repair_config(stop);
    entry.is_commands = true;
    repaired = walk(entry, entry.names.size()).state();
    adopt = was_covered;
  } else if (suspect) {
    on_note_(quarantine_.move_in(stop.parent, stop.path));
    repaired = "";
    adopt = was_covered;
  }
  // What a command has made and may keep is not covered while that command may still be at work on it.
  if (suspect || changed) entry.state = repaired.value_or(stop.state());
  return adopt;
}

// Returns whether anything but harmless entries is left.
bool Guard::review_directory(const Entry& entry, const Stop& stop, const Touches& touches, bool all_suspect) {
  if (!entry.cover.empty() && !all_suspect && !touches.wrote_below(stop.path)) return true;
  const Fd directory = open_at(stop.parent.get(), stop.path.name(), kStep);
  grant_owner(directory, S_IRUSR | S_IXUSR);
  std::vector<std::string> names = list_dir(directory.get());
  std::erase_if(names, [&](const std::string& name) {
    const HostPath path = stop.path / RelPath(name);
    const bool is_link = S_ISLNK(status_at(directory.get(), name).value_or(FileStatus{}).st_mode);
    if (entry.rule.is_harmless(name) && !is_link) return true;
    if (!all_suspect && !touches.wrote(path) && !touches.wrote_below(path)) return false;
    on_note_(quarantine_.move_in(directory, path));
    return true;
  });
  return !names.empty();
}

void Guard::repair_config(const Stop& stop) {
  const std::optional<std::string> config = read_small_file(stop.parent, stop.path.name());
  const std::string harmless = harmless_git_config(config.value_or(""));
  // Through a second name, a later command could write it although it is covered.
  if (config == harmless && stop.status && stop.status->st_nlink <= 1) return;
  on_note_(quarantine_.move_in(stop.parent, stop.path) + "; its harmless settings were kept");
  write_file_version(stop.path, {FileVersion::Kind::kFile, harmless});
}

bool Guard::adopt_configs(bool commands_running) {
  // git writes a new repository's config several times, and removes all of it if a clone fails.
  constexpr time_t kRestSeconds = 2;
  bool adopted = false;
  for (auto& [path, entry] : entries_) {
    if (!entry.is_commands || !entry.cover.empty()) continue;
    try {
      const Stop stop = walk(entry, entry.names.size());
      if (!stop.status || stop.state() != entry.state ||
          (commands_running && std::time(nullptr) - stop.status->st_ctime <= kRestSeconds))
        continue;
      const std::optional<std::string> config = read_small_file(stop.parent, stop.path.name());
      if (!config || *config != harmless_git_config(*config)) continue;
      // A new file, which no process has open or mapped.
      write_file_version(stop.path, {FileVersion::Kind::kFile, *config});
      adopt(entry);
      entry.is_commands = adopted = disturbed_ = true;
    } catch (const Error& error) {
      log(LogLevel::kInfo, fmt::format("{} stays without a cover for now", path), error);
    }
  }
  return adopted;
}

void Guard::review_rebase_todo(const Stop& stop, bool suspect) {
  RebaseTodo& todo = rebase_todos_[stop.path];
  todo.written_by_command = todo.written_by_command || suspect;
  if (todo.written_by_command) return;
  const std::vector<std::string> lines =
      split(read_small_file(stop.parent, stop.path.name()).value_or(""), '\n');
  todo.users_lines = {lines.begin(), lines.end()};
}

void Guard::tidy_up() {
  for (auto& [path, todo] : rebase_todos_) {
    try {
      if (std::exchange(todo.written_by_command, false) && status_at(AT_FDCWD, path))
        take_out_exec_lines(path, todo);
    } catch (const Error& error) {
      on_note_(fmt::format("the protected path {} could not be checked, so look at it yourself: {}", path,
                           error.what()));
    }
  }
}

void Guard::take_out_exec_lines(const HostPath& path, const RebaseTodo& todo) {
  const Fd parent = open_without_links(path.parent());
  const std::optional<std::string> text = read_small_file(parent, path.name());
  if (!text) return on_note_(quarantine_.move_in(parent, path));
  std::vector<std::string> lines = split(*text, '\n');
  const size_t removed = std::erase_if(
      lines, [&](const std::string& line) { return is_exec_line(line) && !todo.users_lines.contains(line); });
  if (removed == 0 && status_at(parent.get(), path.name()).value_or(FileStatus{}).st_nlink <= 1) return;
  const FileVersion safe{FileVersion::Kind::kFile, lines.empty() ? "" : join(lines, "\n") + "\n"};
  grant_owner(parent, S_IRWXU);
  write_file_version(path, safe);
  if (removed == 0) return;
  on_note_(fmt::format(
      "the rebase has stopped with `exec` lines still to do, which `git rebase --continue` would run on the "
      "host. They were taken out of {}, so run those commands yourself. A person can put them back with "
      "`ironctl quarantine restore {}`",
      path, quarantine_.hold(path, {FileVersion::Kind::kFile, *text}, safe).id));
}

}  // namespace ironctl
