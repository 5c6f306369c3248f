#include "workspace/deny_walk.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <memory>
#include <span>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"
#include "wire/files.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kAnyDepth = "**";

// Ends a loop of links that grows with each turn.
constexpr size_t kMostParts = 128;
// A path must fit into 4,096 bytes with the longest name, and with whatever the init puts before it.
constexpr size_t kLongestDirectory = 3600;

void add_tails(std::span<const std::string> parts, std::span<const std::string> names,
               std::vector<std::string>& tails) {
  if (names.empty() || parts.empty()) return tails.push_back(join({parts.begin(), parts.end()}, "/"));
  if (parts[0] == kAnyDepth) {
    add_tails(parts.subspan(1), names, tails);
    add_tails(parts, names.subspan(1), tails);
  } else if (::fnmatch(parts[0].c_str(), names[0].c_str(), 0) == 0) {
    add_tails(parts.subspan(1), names.subspan(1), tails);
  }
}

// The one name that a part matches, or nothing if it has wildcards.
std::optional<std::string> literal_name(const std::string& part) {
  std::string name;
  for (size_t i = 0; i < part.size(); ++i) {
    if (contains("*?[", part.substr(i, 1))) return std::nullopt;
    name += part[part[i] == '\\' && i + 1 < part.size() ? ++i : i];
  }
  return name;
}

bool part_matches(const std::string& part, const std::string& name) {
  return part == name || ::fnmatch(part.c_str(), name.c_str(), 0) == 0;
}

// A second change within the same tick of the file system's clock would leave the stamp as it is.
bool is_settled(const FileStatus& status) {
  using std::chrono::milliseconds;
  const auto changed =
      std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  return std::chrono::system_clock::now().time_since_epoch() - changed >
         milliseconds(status.st_ctim.tv_nsec == 0 ? 2000 : 50);
}

}  // namespace

std::vector<std::string> patterns_below(const std::string& pattern, const std::string& directory) {
  std::vector<std::string> tails;
  add_tails(split(pattern, '/'), split(directory, '/'), tails);
  return tails;
}

DenyWalk::DenyWalk(const std::vector<std::string>& patterns, std::string cache, DirectoryWatch& watch,
                   Callbacks callbacks)
    : cache_(std::move(cache)), watch_(watch), callbacks_(std::move(callbacks)) {
  bool walks_a_tree = false;
  for (const std::string& pattern : patterns) {
    std::vector<std::string>& parts = patterns_.emplace_back(split(pattern, '/'));
    // All that is in a directory is hidden by hiding the directory.
    while (!parts.empty() && parts.back() == kAnyDepth) parts.pop_back();
    parts.erase(std::unique(parts.begin(), parts.end(),
                            [](const auto& a, const auto& b) { return a == b && a == kAnyDepth; }),
                parts.end());
    // The parts before the first wildcard are looked up by their names.
    parts_.insert(std::ranges::find_if_not(
                      parts, [](const std::string& part) { return literal_name(part).has_value(); }),
                  parts.end());
    walks_a_tree = parts_.erase(std::string(kAnyDepth)) > 0 || walks_a_tree;
  }
  walks_a_tree ? load_cache() : cache_.clear();
}

void DenyWalk::load_cache() {
  try {
    const std::string bytes = exists(cache_) ? read_file(cache_, size_t{1} << 30) : wire::encode(uint64_t{0});
    wire::Decoder decode(bytes);
    uint64_t count = 0;
    for (decode(count); count > 0; --count) {
      std::string directory;
      Listing listing;
      decode(directory, listing.stamp, listing.entries);
      listings_.emplace(std::move(directory), std::move(listing));
    }
  } catch (const Error& error) {
    log(LogLevel::kInfo, "every directory is searched for denied paths again", error);
    listings_.clear();
  }
}

void DenyWalk::save_cache() {
  listings_changed_ =
      std::erase_if(listings_, [](const auto& entry) { return !entry.second.used; }) > 0 || listings_changed_;
  if (cache_.empty() || !std::exchange(listings_changed_, false)) return;
  wire::Encoder encode;
  encode(listings_.size());
  for (const auto& [directory, listing] : listings_) encode(directory, listing.stamp, listing.entries);
  try {
    make_dirs(cache_.substr(0, cache_.rfind('/')));
    replace_file(cache_, encode.take());
  } catch (const Error& error) {
    log(LogLevel::kInfo, "the next sandbox will search for denied paths again", error);
  }
}

void DenyWalk::scan() {
  directories_.clear();
  for (auto& [directory, listing] : listings_) listing.used = false;
  Steps steps;
  for (size_t pattern = 0; pattern < patterns_.size(); ++pattern) {
    patterns_[pattern].empty() ? callbacks_.on_match("/") : steps.push_back({pattern, 0});
  }
  if (!steps.empty()) queue_.emplace_back("", std::move(steps));
  run();
  save_cache();
}

// From the top down, so that the watches go to the directories where people keep such files.
void DenyWalk::run() {
  while (!queue_.empty()) {
    auto [directory, steps] = std::move(queue_.front());
    queue_.pop_front();
    enter(directory, std::move(steps));
  }
}

// `directory` has no symlinks, and is empty for the root.
void DenyWalk::enter(const std::string& directory, Steps steps) {
  const std::string path = directory.empty() ? "/" : directory;
  const bool matters = callbacks_.matters(path);
  if (directory.size() > kLongestDirectory) return callbacks_.on_match(path);
  if (!matters) std::erase_if(steps, [&](Step step) { return part_at(step) == kAnyDepth; });
  for (size_t i = 0, count = steps.size(); i < count; ++i) {
    if (part_at(steps[i]) == kAnyDepth) steps.push_back({steps[i].pattern, steps[i].part + 1});
  }
  std::ranges::sort(steps);
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  const bool in_tree = std::ranges::any_of(steps, [&](Step step) { return part_at(step) == kAnyDepth; });

  // Watched before it is read, so that nothing slips in between.
  if (matters && !steps.empty()) {
    const auto listener = [this, directory, steps](const DirectoryWatch::Change& change) {
      const auto concerns = [&](Step step) {
        return part_at(step) == kAnyDepth ? change.is_directory : part_matches(part_at(step), change.name);
      };
      if (std::ranges::none_of(steps, concerns)) return;
      look_up(directory, change.name, steps);
      run();
    };
    const std::string purpose(reinterpret_cast<const char*>(steps.data()), steps.size() * sizeof(Step));
    if (!in_tree) watch_.add(path, "", purpose, listener);
    if (in_tree && !watch_.add_within_budget(path, purpose, listener)) watching_all_ = false;
    if (directories_.size() < wire::kMostWatchedInGuest) directories_.push_back(path);
  }

  Steps by_listing;
  std::map<std::string, Steps> by_name;
  for (const Step step : steps) {
    const std::string& part = part_at(step);
    const auto name =
        in_tree && (part == kAnyDepth || parts_.contains(part)) ? std::nullopt : literal_name(part);
    (name ? by_name[*name] : by_listing).push_back(step);
  }
  for (const auto& [name, its_steps] : by_name) look_up(directory, name, its_steps);
  if (by_listing.empty()) return;
  const Listing* listing = list(path);
  // What cannot be searched is hidden whole, as a command might open it up again.
  if (listing == nullptr && matters && errno != ENOENT && errno != ENOTDIR) callbacks_.on_match(path);
  if (listing == nullptr) return;
  for (const Entry& entry : listing->entries) consider(directory, entry, by_listing);
}

const DenyWalk::Listing* DenyWalk::list(const std::string& directory) {
  FileStatus status{};
  // By way of ".", which takes the right to search it.
  if (::lstat((directory + "/.").c_str(), &status) < 0) return nullptr;
  Listing& listing = listings_[directory];
  listing.used = true;
  const std::string stamp = change_stamp(status);
  if (listing.stamp == stamp) return &listing;
  listing = {.used = true};
  listings_changed_ = true;
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(directory.c_str()), ::closedir);
  if (!entries) return nullptr;
  const bool settled = is_settled(status);
  while (const dirent* entry = ::readdir(entries.get())) {
    const std::string name = entry->d_name;
    if (name == "." || name == "..") continue;
    const int type = entry->d_type != DT_UNKNOWN
                         ? entry->d_type
                         : IFTODT(status_at(::dirfd(entries.get()), name).value_or(FileStatus{}).st_mode);
    if (type == DT_DIR ||
        std::ranges::any_of(parts_, [&](const std::string& part) { return part_matches(part, name); }))
      listing.entries.push_back({name, type == DT_DIR   ? EntryKind::kDirectory
                                       : type == DT_LNK ? EntryKind::kSymlink
                                                        : EntryKind::kOther});
  }
  if (settled) listing.stamp = stamp;
  return &listing;
}

void DenyWalk::look_up(const std::string& directory, const std::string& name, const Steps& steps) {
  FileStatus status{};
  if (::lstat(fmt::format("{}/{}", directory, name).c_str(), &status) == 0) {
    consider(directory,
             {name, S_ISDIR(status.st_mode)   ? EntryKind::kDirectory
                    : S_ISLNK(status.st_mode) ? EntryKind::kSymlink
                                              : EntryKind::kOther},
             steps);
  } else if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG && !directory.empty() &&
             callbacks_.matters(directory)) {
    callbacks_.on_match(directory);
  }
}

void DenyWalk::consider(const std::string& directory, const Entry& entry, const Steps& steps) {
  const std::string path = directory + "/" + entry.name;
  Steps onward;
  for (const Step step : steps) {
    const Step next{step.pattern, step.part + 1};
    if (part_at(step) == kAnyDepth) {
      onward.push_back(step);
    } else if (!part_matches(part_at(step), entry.name)) {
      continue;
    } else if (entry.kind == EntryKind::kSymlink) {
      follow_link(directory, path, next);
    } else if (next.part == patterns_[step.pattern].size()) {
      return callbacks_.on_match(path);
    } else {
      onward.push_back(next);
    }
  }
  if (entry.kind == EntryKind::kDirectory && !onward.empty()) queue_.emplace_back(path, std::move(onward));
}

// As a pattern of its own, each step of the target is watched too, and one that is missing yet.
void DenyWalk::follow_link(const std::string& directory, const std::string& path, Step next) {
  std::string target;
  try {
    target = read_link(AT_FDCWD, path);
  } catch (const Error& error) {
    return log(LogLevel::kDebug, "a link has just gone", error);
  }
  callbacks_.on_link(path);
  std::vector<std::string> parts = split(as_pattern(absolute_path(target, directory)), '/');
  parts.insert(parts.end(), patterns_[next.pattern].begin() + static_cast<ptrdiff_t>(next.part),
               patterns_[next.pattern].end());
  if (parts.size() > kMostParts || !derived_.insert(join(parts, "/")).second) return;
  if (parts.empty()) return callbacks_.on_match("/");
  patterns_.push_back(std::move(parts));
  queue_.emplace_back("", Steps{{patterns_.size() - 1, 0}});
}

std::set<std::string> DenyWalk::last_parts() const {
  std::set<std::string> parts;
  for (const std::vector<std::string>& pattern : patterns_) {
    if (!pattern.empty()) parts.insert(pattern.back());
  }
  return parts;
}

}  // namespace ironctl
