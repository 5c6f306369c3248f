#include "checkpoint/ignore.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <mutex>
#include <span>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "workspace/git.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {

struct IgnorePattern {
  std::vector<std::string> parts;  // between its slashes
  bool anchored = false;
  bool negated = false;
  bool only_directories = false;
  // The plain text at both ends of the last part, which rules out most names quickly.
  std::string head;
  std::string tail;
};

namespace {

// A larger one counts as empty, so that more is kept and not less.
constexpr uint64_t kMaxIgnoreFile = 256 * kKiB;

std::optional<IgnorePattern> parse_ignore_line(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
  if (line.starts_with('#')) return std::nullopt;
  IgnorePattern pattern{.negated = line.starts_with('!'), .only_directories = line.ends_with('/')};
  if (pattern.negated) line.remove_prefix(1);
  if (pattern.only_directories) line.remove_suffix(1);
  pattern.anchored = contains(line, "/");
  pattern.parts = split(line, '/');
  if (pattern.parts.empty()) return std::nullopt;
  // At the end it stands for at least one name.
  if (pattern.anchored && pattern.parts.back() == "**") pattern.parts.emplace_back("*");
  const std::string& last = pattern.parts.back();
  pattern.head = last.substr(0, last.find_first_of("*?[]\\"));
  pattern.tail = last.substr(last.find_last_of("*?[]\\") + 1);
  return pattern;
}

bool matches_name(const std::string& glob, const std::string& name) {
  return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

// Only the last "**" is ever tried again, so the time is at most the product of the two lengths.
bool matches_names(std::span<const std::string> globs, std::span<const std::string> names) {
  size_t glob = 0;
  std::optional<std::pair<size_t, size_t>> retry;
  for (size_t name = 0; name < names.size();) {
    if (glob < globs.size() && globs[glob] == "**") {
      retry = {++glob, name};
    } else if (glob < globs.size() && matches_name(globs[glob], names[name])) {
      ++glob;
      ++name;
    } else if (retry) {
      glob = retry->first;
      name = ++retry->second;
    } else {
      return false;
    }
  }
  return glob == globs.size();
}

std::string read_ignore_file(int directory, const std::string& path) {
  return read_plain_file(directory, path, kMaxIgnoreFile).value_or("");
}

std::string read_users_file(const std::string& path) {
  return exists(path) ? read_ignore_file(AT_FDCWD, real_path(path)) : "";
}

// Includes are not followed.
std::string global_ignore_text() {
  if (!environment_variable("HOME") && !own_account()) return {};
  for (const std::string& config : global_git_config_files()) {
    for (const std::string& line : split(read_users_file(config), '\n')) {
      const size_t equals = line.find('=');
      if (equals == std::string::npos || to_lower(trim(line.substr(0, equals))) != "excludesfile") continue;
      std::string value(trim(std::string_view(line).substr(equals + 1)));
      std::erase(value, '"');
      return value.empty() ? "" : read_users_file(typed_path(value, user_home()));
    }
  }
  return read_users_file(tools_config_home() + "/git/ignore");
}

}  // namespace

struct IgnoreRules::File {
  std::shared_ptr<const File> outer;
  size_t base;  // the length of its directory's prefix, with the lead
  std::vector<IgnorePattern> patterns;
};

struct IgnoreRules::Index {
  std::string file;
  size_t base = 0;
  std::once_flag read;
  std::vector<std::string> paths;
};

IgnoreRules IgnoreRules::above(const std::string& workspace) {
  IgnoreRules rules;
  rules.global_ = std::make_shared<const std::string>(global_ignore_text());
  const HostPath root(workspace);
  HostPath top = root;
  while (!top.is_root() && !exists(top / RelPath(".git"))) top = top.parent();
  if (top == root || top.is_root()) return rules.with_patterns(0, *rules.global_);
  rules.lead_ = root.relative_to(top).str() + "/";
  rules = rules.with_repository(0, top);
  for (size_t base = 0; base < rules.lead_.size(); base = rules.lead_.find('/', base) + 1)
    rules = rules.with_patterns(
        base, read_ignore_file(AT_FDCWD, top / RelPath(rules.lead_.substr(0, base) + ".gitignore")));
  return rules;
}

IgnoreRules IgnoreRules::with_patterns(size_t base, std::string_view text) const {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  File file{innermost_, base};
  for (const std::string& line : split(text, '\n')) {
    if (auto pattern = parse_ignore_line(line)) file.patterns.push_back(std::move(*pattern));
  }
  IgnoreRules rules = *this;
  if (!file.patterns.empty()) rules.innermost_ = std::make_shared<const File>(std::move(file));
  return rules;
}

IgnoreRules IgnoreRules::with_repository(size_t base, const std::string& directory) const {
  LinkedRepository repository;
  try {
    repository = claimed_repository(directory);
  } catch (const Error&) {
    // A command has just removed it, or its path is too long.
    return *this;
  }
  IgnoreRules rules = *this;
  rules.innermost_.reset();
  rules.index_ = std::make_shared<Index>();
  rules.index_->file = repository.git_dir + "/index";
  rules.index_->base = base;
  return rules.with_patterns(base, global_ ? *global_ : "")
      .with_patterns(base, read_ignore_file(AT_FDCWD, repository.common_dir + "/info/exclude"));
}

IgnoreRules IgnoreRules::with_file(std::string_view prefix, std::string_view text) const {
  return with_patterns(lead_.size() + prefix.size(), text);
}

IgnoreRules IgnoreRules::with_file_in(std::string_view prefix, int directory) const {
  return with_file(prefix, read_ignore_file(directory, ".gitignore"));
}

IgnoreRules IgnoreRules::in_repository(std::string_view prefix, const std::string& directory) const {
  return with_repository(lead_.size() + prefix.size(), directory);
}

bool IgnoreRules::matches(std::string_view path, bool is_directory) const {
  const std::string name(path.substr(path.rfind('/') + 1));
  for (const File* file = innermost_.get(); file != nullptr; file = file->outer.get()) {
    for (auto pattern = file->patterns.rbegin(); pattern != file->patterns.rend(); ++pattern) {
      if ((pattern->only_directories && !is_directory) || !name.starts_with(pattern->head) ||
          !name.ends_with(pattern->tail) || !matches_name(pattern->parts.back(), name))
        continue;
      if (!pattern->anchored ||
          matches_names(pattern->parts, split((lead_ + std::string(path)).substr(file->base), '/')))
        return !pattern->negated;
    }
  }
  return false;
}

bool IgnoreRules::tracks(std::string_view path) const {
  if (!index_) return false;
  std::call_once(index_->read, [this] {
    index_->paths = paths_in_index(read_plain_file(AT_FDCWD, index_->file, kMaxGitIndex).value_or(""));
  });
  const std::string inside = (lead_ + std::string(path)).substr(index_->base);
  const auto below = std::ranges::lower_bound(index_->paths, inside + "/");
  return std::ranges::binary_search(index_->paths, inside) ||
         (below != index_->paths.end() && below->starts_with(inside + "/"));
}

}  // namespace ironctl
