#include "state/session_dir.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "copy/commits.hpp"
#include "copy/make_copy.hpp"
#include "copy/sync.hpp"
#include "copy/thin_copy.hpp"
#include "workspace/host_view.hpp"

namespace ironctl {
namespace {

constexpr int kRecordFormat = 1;
// Of the stopped transient sessions of one workspace.
constexpr size_t kWholeCopies = 3;

std::string this_boot() {
  return try_read_file("/proc/sys/kernel/random/boot_id").value_or("");
}

bool is_session_name(const std::string& name) {
  return !name.empty() && name.size() <= 64 && std::isalnum(static_cast<unsigned char>(name[0])) != 0 &&
         !name.starts_with("ic-sbx-") &&
         to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
}

}  // namespace

SessionRecord SessionRecord::for_policy(const Policy& policy, const std::string& image) {
  return {.image = image,
          .profile = policy.profile,
          .workspace = policy.is_copy_mode() ? policy.workspace.str() : "",
          .deny_paths = policy.deny_paths,
          .policy_files = policy.source_files,
          .live_workspace = policy.has_live_workspace() ? policy.workspace.str() : ""};
}

SessionDir::SessionDir(const std::string& state, const std::string& name)
    : state_(state), name_(name), path_(StateDir(state).sessions() + "/" + name) {
  if (!is_session_name(name)) {
    throw Error(
        fmt::format("{} is not a session's name. Use up to 64 letters, digits, dots, dashes and underscores, "
                    "starting with a letter or digit and not with ic-sbx-",
                    quote(name)));
  }
}

SessionDir SessionDir::existing(const std::string& state, const std::string& name) {
  SessionDir dir(state, name);
  if (exists(dir.path())) return dir;
  std::vector<std::string> names;
  for (const SessionDir& other : all(state)) names.push_back(other.name());
  throw Error(fmt::format(
      "there is no session {}.{} `ironctl ps` lists them, and `ironctl start --name {}` makes one",
      quote(name), suggestion(name, names), name));
}

std::vector<SessionDir> SessionDir::all(const std::string& state) {
  std::vector<SessionDir> dirs;
  for (const std::string& name : list_dir_if_exists(StateDir(state).sessions())) {
    if (is_session_name(name)) dirs.emplace_back(state, name);
  }
  return dirs;
}

bool SessionDir::is_running() const {
  const Fd dir = open_if_exists(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY);
  return dir && !lock_file(dir, LOCK_SH | LOCK_NB);
}

Fd SessionDir::try_lock() const {
  make_private_dir(absolute_path("../..", path_));
  // Somebody may be holding it just to look, or removing the directory.
  for (int attempts = 0; attempts < 20; ++attempts) {
    make_private_dir(path_);
    Fd dir = open_if_exists(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY);
    if (dir && lock_file(dir, LOCK_EX | LOCK_NB) && status_of(dir).st_nlink > 0) return dir;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return {};
}

bool SessionDir::has_record() const {
  return exists(path_ + "/session.json");
}

SessionRecord SessionDir::record() const {
  try {
    const Json json = parse_json(read_file(path_ + "/session.json"));
    if (json.at("version") != kRecordFormat) throw Error("a later ironctl wrote it");
    return {.image = json.at("image"),
            .profile = json.at("profile"),
            .workspace = json.at("workspace"),
            .deny_paths = json.at("deny_paths"),
            .policy_files = json.at("policy_files"),
            .flags = json.at("flags"),
            .directory = json.at("folder"),
            .transient = json.at("transient"),
            .verifier = json.value("verifier", ""),
            .supervisor = json.at("supervisor"),
            .supervisor_birth = json.at("supervisor_birth"),
            .ended = json.at("ended"),
            .reason = json.at("reason"),
            .notes = json.value("notes", std::vector<std::string>()),
            .live_workspace = json.value("live_workspace", "")};
  } catch (const std::exception& error) {
    throw Error(
        fmt::format("the state file {0}/session.json is damaged ({1}). Any changed files are in {0}/copy; "
                    "`ironctl rm --force {2}` removes the session",
                    path_, error.what(), name_));
  }
}

void SessionDir::save(const SessionRecord& record) const {
  const Json json{{"version", kRecordFormat},        {"image", record.image},
                  {"profile", record.profile},       {"workspace", record.workspace},
                  {"deny_paths", record.deny_paths}, {"policy_files", record.policy_files},
                  {"flags", record.flags},           {"folder", record.directory},
                  {"transient", record.transient},   {"verifier", record.verifier},
                  {"supervisor", record.supervisor}, {"supervisor_birth", record.supervisor_birth},
                  {"ended", record.ended},           {"reason", record.reason},
                  {"notes", record.notes},           {"live_workspace", record.live_workspace}};
  replace_file(path_ + "/session.json", 0600, [&](const Fd& file) {
    write_all(file.get(), dump_json(json), path_);
    // It is the way to the changes.
    if (!record.workspace.empty()) ::fdatasync(file.get());
  });
}

bool SessionDir::has_copy() const {
  return exists(path_ + "/baseline");
}

WorkspaceCopy SessionDir::copy() const {
  const std::string workspace = record().workspace;
  if (!has_copy())
    throw Error(
        fmt::format("the session {} has no copy of a workspace, and so no changes to review. Start one with "
                    "--workspace-mode copy",
                    quote(name_)));
  return {workspace, real_path(path_)};
}

UnappliedWork SessionDir::unapplied_work() const {
  if (!has_copy()) return {};
  PrivateCopy opened(copy(), {.state = state_});
  const Review review = opened.review();
  const std::vector<TreeChange> files = review.files();
  return {files.size(), std::ranges::all_of(files, is_in_cache, &TreeChange::path), opened.is_declined(files),
          find_unapplied_commits(opened, review)};
}

void SessionDir::flush_copy() const {
  const Fd marker(::open((path_ + "/unflushed").c_str(), O_RDONLY | O_CLOEXEC));
  if (marker && !may_be_damaged() && ::syncfs(marker.get()) == 0) ::unlink((path_ + "/unflushed").c_str());
}

bool SessionDir::may_be_damaged() const {
  return try_read_file(path_ + "/unflushed").value_or(this_boot()) != this_boot();
}

std::string SessionDir::how_to_fetch(const std::vector<std::string>& commits) const {
  constexpr size_t kMostNamed = 5;
  std::vector<std::string> named(commits.begin(), commits.begin() + std::min(commits.size(), kMostNamed));
  if (commits.size() > kMostNamed) named.emplace_back("and more");
  return fmt::format(
      "commits made in the copy are not applied ({0}). `ironctl apply {1} --commits` takes them, and so does "
      "`git fetch {2}/copy BRANCH`",
      printable(join(named, ", ")), name_, path_);
}

HostPath SessionDir::set_up(const SessionRecord& record, const Policy& policy,
                            const Locations& locations) const {
  save(record);
  if (record.workspace.empty()) return {};
  if (!has_copy()) {
    write_file(path_ + "/unflushed", this_boot());
    make_copy({record.workspace, real_path(path_)}, locations, HostView::hidden_under(policy, locations));
  } else if (is_thin(copy())) {
    const Fd editing = lock_for_editing(record.workspace);
    PrivateCopy thin(copy(), locations);
    const std::string failure = sync_copy(thin, HostView::hidden_under(policy, locations)).edit.failure;
    if (!failure.empty()) throw Error("cannot give the copy its unchanged files again: " + failure);
  }
  return HostPath(real_path(path_ + "/copy"));
}

std::string SessionDir::close(const SessionRecord& record) const {
  ::unlink((path_ + "/socket").c_str());
  try {
    save(record);
  } catch (const Error& error) {
    log(LogLevel::kWarning, "the reason for the end of " + name_ + " is lost", error);
  }
  return record.transient ? remove_or_keep() : "";
}

std::string SessionDir::remove_or_keep() const {
  try {
    const UnappliedWork work = unapplied_work();
    if (work.only_caches && work.commits.empty()) {
      has_record() && record().is_shared() ? remove_copy() : remove();
      return {};
    }
    flush_copy();
    thin_older_copies();
    if (work.only_caches)
      return fmt::format("the stopped session {} is kept, as {}", name_, how_to_fetch(work.commits));
  } catch (const Error& error) {
    return fmt::format("the session {} is kept, as its changes cannot be read: {}", name_, error.what());
  }
  return fmt::format(
      "the changes are kept in the stopped session {0}. A person can review them with `ironctl diff {0}` and "
      "take them with `ironctl apply {0}`",
      name_);
}

bool SessionDir::holds_only_changes() const {
  if (!has_copy() || may_be_damaged()) return false;
  const SessionRecord last = record();
  return last.transient && !last.is_shared();
}

void SessionDir::thin_older_copies() const {
  std::multimap<std::pair<time_t, long>, SessionDir, std::greater<>> whole;
  const std::string workspace = record().workspace;
  for (const SessionDir& other : all(state_)) {
    try {
      if (other.is_running() || !other.holds_only_changes() || other.record().workspace != workspace ||
          is_thin(other.copy()))
        continue;
      const timespec saved = status_of(open_at(AT_FDCWD, other.path_ + "/session.json", O_PATH)).st_mtim;
      whole.emplace(std::pair(saved.tv_sec, saved.tv_nsec), other);
    } catch (const Error& error) {
      log(LogLevel::kDebug, other.name_ + " has just been removed, or is damaged", error);
    }
  }
  size_t newer = 0;
  for (const auto& [time, other] : whole) {
    if (++newer >= kWholeCopies) log(LogLevel::kInfo, other.prune());
  }
}

std::string SessionDir::prune() const {
  try {
    if (is_running() || !holds_only_changes()) return {};
    const Fd lock = try_lock();
    if (!lock || !holds_only_changes()) return {};
    if (const UnappliedWork work = unapplied_work(); work.only_caches && work.commits.empty()) {
      remove();
      return fmt::format("removed the session {}, which had nothing left to apply", name_);
    }
    if (is_thin(copy())) return {};
    PrivateCopy whole(copy(), {.state = state_});
    make_thin(whole);
    return fmt::format("kept only the changes of the session {}", name_);
  } catch (const Error& error) {
    return fmt::format("passed over the session {}: {}", name_, error.what());
  }
}

bool SessionDir::is_worthless() const {
  if (has_copy()) return false;
  if (const auto saved = status_at(AT_FDCWD, path_ + "/session.json")) {
    constexpr time_t kDay = 24 * 3600;
    const SessionRecord last = record();
    return last.is_shared() ? !last.ended.empty() && std::time(nullptr) - saved->st_mtime > kDay
                            : last.transient;
  }
  // Killed before its first record was in place, or after the last was removed.
  const std::vector<std::string> names = list_dir(open_dir(path_).get());
  return std::all_of(names.begin(), names.end(),
                     [](const std::string& name) { return name.ends_with(".tmp"); });
}

void SessionDir::remove_if_abandoned() const {
  try {
    // Before the lock too, which would make a stopped session look as if it ran.
    if (is_running() || !is_worthless()) return;
    const Fd dir = open_dir(path_);
    if (lock_file(dir, LOCK_EX | LOCK_NB) && status_of(dir).st_nlink > 0 && is_worthless()) remove();
  } catch (const Error& error) {
    // It has just been removed, or `ps` will show it as damaged.
    log(LogLevel::kDebug, name_ + " is not swept", error);
  }
}

void SessionDir::remove_copy() const {
  std::optional<WorkspaceCopy> removed;
  try {
    if (has_copy()) removed = copy();
  } catch (const Error& error) {
    log(LogLevel::kDebug, "the checkpoints of " + name_ + " are left to a sweep", error);
  }
  // The baseline first, so that a half-removed copy is never taken for one full of deletions.
  for (const char* name :
       {"/baseline.thin", "/baseline", "/copy", "/copy.thin", "/thin", "/declined", "/unflushed"})
    remove_tree(AT_FDCWD, path_ + name);
  if (removed) forget_copy(*removed, state_);
}

void SessionDir::remove() const {
  remove_copy();
  // The record goes last, so that a kill meanwhile leaves a session that can be removed again.
  const Fd dir = open_if_exists(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  for (const std::string& name : dir ? list_dir(dir.get()) : std::vector<std::string>()) {
    if (name != "session.json") remove_tree(dir.get(), name);
  }
  remove_tree(AT_FDCWD, path_);
}

}  // namespace ironctl
