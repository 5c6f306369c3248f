#include "workspace/deny_matcher.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <span>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kAnyDepth = "**";

// Ends a loop of links that grows with each turn.
constexpr size_t kMostParts = 128;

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

}  // namespace

std::vector<std::string> patterns_below(const std::string& pattern, const std::string& directory) {
  std::vector<std::string> tails;
  add_tails(split(pattern, '/'), split(directory, '/'), tails);
  return tails;
}

DenyMatcher::DenyMatcher(const std::vector<std::string>& patterns, DirectoryWatch& watch, Callbacks callbacks)
    : watch_(watch), callbacks_(std::move(callbacks)) {
  for (const std::string& pattern : patterns) {
    std::vector<std::string>& parts = patterns_.emplace_back(split(pattern, '/'));
    // All that is in a directory is hidden by hiding the directory.
    while (!parts.empty() && parts.back() == kAnyDepth) parts.pop_back();
    parts.erase(std::unique(parts.begin(), parts.end(),
                            [](const auto& a, const auto& b) { return a == b && a == kAnyDepth; }),
                parts.end());
  }
}

void DenyMatcher::scan() {
  for (size_t pattern = 0; pattern < patterns_.size(); ++pattern) enter("", {pattern, 0});
}

// `directory` has no symlinks, and is empty for the root.
void DenyMatcher::enter(const std::string& directory, Step step) {
  const std::string path = directory.empty() ? "/" : directory;
  const std::vector<std::string>& parts = patterns_[step.pattern];
  if (step.part == parts.size()) return callbacks_.on_match(path);
  const auto name = literal_name(parts[step.part]);
  const bool matters = callbacks_.matters(path);
  // Watched before it is read, so that nothing slips in between.
  if (matters) {
    watch_.add(path, fmt::format("deny {} {}", step.pattern, step.part),
               [this, directory, step](const DirectoryWatch::Change& change) {
                 if (change.renewed) consider(directory, change.name, step);
               });
  }
  if (name) return consider(directory, *name, step);
  if (!matters && parts[step.part] == kAnyDepth) return;
  const Fd dir(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // What cannot be searched is hidden whole, as a command might open it up again.
  if (!dir && matters && errno != ENOENT && errno != ENOTDIR) return callbacks_.on_match(path);
  if (!dir) return;
  for (const std::string& entry : list_dir(dir.get())) consider(directory, entry, step);
}

void DenyMatcher::consider(const std::string& directory, const std::string& name, Step step) {
  const std::string& part = patterns_[step.pattern][step.part];
  const Step next{step.pattern, step.part + 1};
  if (part == kAnyDepth) {
    consider(directory, name, next);
  } else if (part != name && ::fnmatch(part.c_str(), name.c_str(), 0) != 0) {
    return;
  }
  const std::string path = fmt::format("{}/{}", directory, name);
  FileStatus status{};
  if (::lstat(path.c_str(), &status) < 0) {
    if (errno != ENOENT && errno != ENOTDIR && callbacks_.matters(directory)) callbacks_.on_match(directory);
  } else if (part == kAnyDepth) {
    if (S_ISDIR(status.st_mode)) enter(path, step);
  } else if (!S_ISLNK(status.st_mode)) {
    if (S_ISDIR(status.st_mode) || next.part == patterns_[step.pattern].size()) enter(path, next);
  } else {
    callbacks_.on_link(path);
    // As a pattern of its own, each step of the target is watched too, and one that is missing yet.
    std::vector<std::string> parts =
        split(as_pattern(absolute_path(read_link(AT_FDCWD, path), directory)), '/');
    parts.insert(parts.end(), patterns_[step.pattern].begin() + static_cast<ptrdiff_t>(next.part),
                 patterns_[step.pattern].end());
    if (parts.size() > kMostParts || !derived_.insert(join(parts, "/")).second) return;
    patterns_.push_back(std::move(parts));
    enter("", {patterns_.size() - 1, 0});
  }
}

}  // namespace ironctl
