#include "workspace/hidden_paths.hpp"

#include <sys/file.h>
#include <xxhash.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "policy/paths.hpp"
#include "wire/files.hpp"

namespace ironctl {
namespace {

std::vector<std::string> patterns_to_hide(const Policy& policy, std::vector<std::string> patterns,
                                          const Locations& own, const ShownMounts& shown) {
  patterns.insert(patterns.end(), policy.deny_paths.begin(), policy.deny_paths.end());
  // A pattern may also name a path as the sandbox sees it.
  for (const std::string& pattern : policy.deny_paths) {
    for (const Mount& mount : policy.mounts) {
      if (mount.is_in_place()) continue;
      for (const std::string& tail : patterns_below(pattern, mount.destination.str()))
        patterns.push_back(as_pattern(mount.source) + "/" + tail);
    }
  }
  for (const std::string& directory : {own.store, own.state, own.cache, own.config}) {
    if (!shown.shows(HostPath(real_path_so_far(directory)))) continue;
    // Made now, or a command could make one and put a policy there.
    make_dirs(directory);
    patterns.push_back(as_pattern(directory));
  }
  return patterns;
}

std::string listings_file(const std::string& state, const std::vector<std::string>& patterns) {
  const std::string bytes = wire::encode(patterns);
  return fmt::format("{}/listings-v1-{:016x}", StateDir(state).denied(),
                     XXH3_64bits(bytes.data(), bytes.size()));
}

// Empty for anything but a file. The user may put a secret into a directory that a command has made.
std::string stamp_of_match(const std::string& path) {
  FileStatus status{};
  if (::lstat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return {};
  return fmt::format("{}-{}-{}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

}  // namespace

HiddenPaths::HiddenPaths(const Policy& policy, const std::vector<std::string>& more_patterns,
                         const Locations& locations, const ShownMounts& shown, DirectoryWatch& watch)
    : shown_(shown),
      patterns_(patterns_to_hide(policy, more_patterns, locations, shown)),
      made_file_(StateDir(locations.state).denied() + "/made-v1"),
      walk_(patterns_, listings_file(locations.state, patterns_), watch,
            {.matters = [this](const std::string& directory) { return shown_.involves(HostPath(directory)); },
             .on_match =
                 [this](const std::string& path) {
                   if (shown_.involves(HostPath(path))) undecided_.emplace(path);
                 },
             .on_link = [this](const std::string& link) { links_.insert(link); }}) {
  if (!patterns_.empty()) make_private_dir(locations.state);
  walk_.scan();
  decide({});
}

bool HiddenPaths::hides(HostPath path) const {
  for (; !hidden_.empty() && !path.is_root(); path = path.parent()) {
    if (hidden_.contains(path)) return true;
  }
  return false;
}

void HiddenPaths::decide(const Touches& touches) {
  for (const auto& [path, stamp] : std::exchange(reported_early_, {})) {
    if (undecided_.contains(path) && !hidden_.contains(path)) made_[path] = stamp;
  }
  for (const auto& [path, how] : touches.by_path) {
    if ((how & wire::kCreated) == 0 || undecided_.contains(path)) continue;
    if (std::string stamp = stamp_of_match(path); !stamp.empty()) reported_early_[path] = std::move(stamp);
  }
  for (const auto& [path, stamp] : made_) {
    if (stamp_of_match(path) != stamp) undecided_.emplace(path);
  }
  std::optional<std::map<std::string, std::string>> recorded;
  std::map<std::string, std::string> changed;
  std::map<std::string, std::string> unexplained;
  for (const HostPath& path : undecided_) {
    for (const Mount& mount : shown_.all()) {
      if (mount.source.is_within(path))
        throw Error(fmt::format("{} is to be shown, but the denied path {} hides it. Remove one of the two",
                                mount.source, path));
    }
    FileStatus status{};
    if (hidden_.contains(path)) continue;
    if (::lstat(path.str().c_str(), &status) < 0 && (errno == ENOENT || errno == ENOTDIR)) {
      made_.erase(path);
      continue;
    }
    if (!recorded) recorded = load_made();
    const std::string stamp = stamp_of_match(path);
    const auto has_stamp = [&](const auto& stamps) {
      return stamps.contains(path) && stamps.at(path) == stamp;
    };
    const uint32_t claims = made_.contains(path) ? wire::kCreated | wire::kModified : wire::kCreated;
    if (stamp.empty() || (!has_stamp(made_) && !has_stamp(*recorded) && (touches.at(path) & claims) == 0)) {
      if (touches.may_lag && made_.contains(path) && !has_stamp(unexplained_)) {
        unexplained[path] = stamp;
        continue;
      }
      hidden_.insert(path);
      made_.erase(path);
      continue;
    }
    if (!has_stamp(*recorded)) changed[path] = stamp;
    made_[path] = stamp;
  }
  undecided_.clear();
  unexplained_ = std::move(unexplained);
  for (const auto& [path, stamp] : unexplained_) undecided_.emplace(path);
  if (!changed.empty()) save_made(changed);
}

void HiddenPaths::release() {
  std::erase_if(links_, [](const std::string& link) {
    FileStatus status{};
    return ::lstat(link.c_str(), &status) < 0 || !S_ISLNK(status.st_mode);
  });
  if (hidden_.empty()) return;
  const std::map<std::string, std::string> recorded = load_made();
  std::erase_if(hidden_, [&](const HostPath& path) {
    FileStatus status{};
    if (::lstat(path.str().c_str(), &status) < 0) return errno == ENOENT || errno == ENOTDIR;
    if (recorded.contains(path) && recorded.at(path) == stamp_of_match(path))
      return made_.emplace(path, recorded.at(path)).second;
    return S_ISLNK(status.st_mode);
  });
}

std::map<std::string, std::string> HiddenPaths::load_made() const {
  try {
    if (exists(made_file_))
      return wire::decode<std::map<std::string, std::string>>(read_file(made_file_, 256 * kMiB));
  } catch (const Error& error) {
    log(LogLevel::kWarning, "denied paths that commands have made are hidden too", error);
  }
  return {};
}

void HiddenPaths::save_made(const std::map<std::string, std::string>& changed) const {
  try {
    const HostPath directory = HostPath(made_file_).parent();
    make_dirs(directory);
    const Fd lock = open_dir(directory);
    lock_file(lock, LOCK_EX);
    std::map<std::string, std::string> all = load_made();
    std::erase_if(all, [](const auto& entry) { return stamp_of_match(entry.first) != entry.second; });
    for (const auto& [path, stamp] : changed) all[path] = stamp;
    replace_file(made_file_, wire::encode(all));
  } catch (const Error& error) {
    log(LogLevel::kWarning, "the next sandbox will hide a denied path that a command has made", error);
  }
}

}  // namespace ironctl
