#include "builder/context.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "policy/paths.hpp"

namespace ironctl::builder {
namespace {

constexpr size_t kLongestSource = 4000;

// Whether they match the path, or a directory above it.
bool matches_or_holds(const std::vector<std::string>& patterns, const std::vector<std::string>& names) {
  // For each number of names, whether the patterns so far can use up that many.
  std::vector<bool> reached(names.size() + 1);
  reached[0] = true;
  for (const std::string& pattern : patterns) {
    std::vector<bool> next(reached.size());
    const bool is_last = &pattern == &patterns.back();
    for (size_t used = 0; used < reached.size(); ++used) {
      const bool after_one = used > 0 && reached[used - 1];
      next[used] = pattern == "**" ? (reached[used] && !is_last) || after_one || (used > 0 && next[used - 1])
                                   : after_one && ::fnmatch(pattern.c_str(), names[used - 1].c_str(), 0) == 0;
    }
    reached = std::move(next);
  }
  return std::find(reached.begin() + 1, reached.end(), true) != reached.end();
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

}  // namespace

IgnoreFile::IgnoreFile(std::string_view bytes) {
  for (const std::string& text : split(decode_text_file(bytes), '\n')) {
    std::string_view line = trim(text);
    if (line.empty() || line.starts_with('#')) continue;
    Pattern& pattern = patterns_.emplace_back(Pattern{.is_exception = line.starts_with('!')});
    if (pattern.is_exception) line = trim(line.substr(1));
    for (const std::string& name : split(absolute_path(line, "/"), '/')) {
      // As in **.log, which matches at any depth.
      if (name != "**" && name.starts_with("**")) pattern.names.emplace_back("**");
      pattern.names.push_back(name);
    }
  }
}

bool IgnoreFile::excludes(std::string_view path) const {
  const std::vector<std::string> names = split(path, '/');
  const auto last = std::find_if(patterns_.rbegin(), patterns_.rend(), [&](const Pattern& pattern) {
    return matches_or_holds(pattern.names, names);
  });
  return last != patterns_.rend() && !last->is_exception;
}

bool IgnoreFile::may_want_below(std::string_view path) const {
  const std::vector<std::string> names = split(path, '/');
  return std::ranges::any_of(patterns_, [&](const Pattern& pattern) {
    const auto [part, name] =
        std::ranges::mismatch(pattern.names, names, [](const auto& glob, const auto& text) {
          return glob != "**" && ::fnmatch(glob.c_str(), text.c_str(), 0) == 0;
        });
    return pattern.is_exception && part != pattern.names.end() && (name == names.end() || *part == "**");
  });
}

void IgnoreFile::exclude(const std::string& path) {
  patterns_.push_back({split(as_pattern(path), '/')});
}

Context::Context(const std::string& directory, const std::set<HostPath>& denied)
    : directory_(real_path(directory)), root_(directory_), ignored_("") {
  leave_out(denied);
}

Context Context::for_dockerfile(const std::string& directory, const std::string& dockerfile,
                                const std::set<HostPath>& denied) {
  Context context(directory);
  const std::string own = dockerfile + ".dockerignore";
  const bool has_own = S_ISREG(status_at(AT_FDCWD, own).value_or(FileStatus{}).st_mode);
  context.ignored_ = IgnoreFile(has_own ? read_file(own) : context.read(".dockerignore").value_or(""));
  context.leave_out(denied);
  return context;
}

void Context::leave_out(const std::set<HostPath>& denied) {
  for (const HostPath& path : denied) {
    if (path.is_within(HostPath(directory_))) ignored_.exclude(path.relative_to(HostPath(directory_)).str());
  }
}

Fd Context::open(const std::string& path) const {
  const auto entry = root_.find(path);
  if (!entry || !S_ISREG(entry->status.st_mode)) return {};
  return open_at(entry->parent.get(), entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
}

std::optional<std::string> Context::read(const std::string& path) const {
  const Fd file = open(path);
  return file ? std::optional(read_to_end(file.get(), path)) : std::nullopt;
}

std::string Context::locate(const std::string& path) const {
  const auto entry = root_.find(path);
  if (!entry) throw Error(fmt::format("there is no {} within {}", quote(path), directory_));
  return directory_ + entry->path;
}

bool Context::is_wanted(const RootDir::Entry& entry, const std::string& path) const {
  return (S_ISDIR(entry.status.st_mode) && ignored_.may_want_below(entry.path)) ||
         (!ignored_.excludes(path) && !ignored_.excludes(entry.path));
}

std::vector<std::string> Context::expand(const std::string& pattern) const {
  std::vector<std::string> paths{"/"};
  for (const std::string& step : split(absolute_path(pattern, "/"), '/')) {
    std::vector<std::string> longer;
    for (const std::string& path : paths) {
      const auto directory = has_wildcard(step) ? root_.find_directory(path) : std::nullopt;
      if (!has_wildcard(step)) longer.push_back(absolute_path(step, path));
      for (const std::string& name : directory ? list_dir(directory->fd.get()) : std::vector<std::string>()) {
        if (::fnmatch(step.c_str(), name.c_str(), 0) == 0) longer.push_back(absolute_path(name, path));
      }
    }
    paths = std::move(longer);
  }
  std::erase_if(paths, [&](const std::string& path) {
    const auto entry = root_.find(path);
    return !entry || !is_wanted(*entry, path);
  });
  if (paths.empty() && !has_wildcard(pattern))
    throw Error(fmt::format("{} is not in the context {}, or a deny path or its .dockerignore excludes it",
                            quote(pattern), directory_));
  return paths;
}

void Context::write_items(const std::string& path, wire::ItemWriter& out) const {
  const RootDir::Entry entry = root_.find(path).value();
  const bool is_directory = S_ISDIR(entry.status.st_mode);
  out.add_entry(entry.parent.get(), entry.name, entry.status,
                is_directory ? "" : path.substr(path.rfind('/') + 1));
  std::vector<wire::TreeItem> parents;
  if (is_directory)
    write_directory(open_at(entry.parent.get(), entry.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), entry.path,
                    "", parents, out);
}

void Context::write_directory(const Fd& directory, const std::string& place, const std::string& path,
                              std::vector<wire::TreeItem>& parents, wire::ItemWriter& out) const {
  if (path.size() > kLongestSource) throw Error(quote(place) + " is nested too deeply");
  for (const std::string& name : list_dir(directory.get())) {
    const FileStatus status = status_at(directory.get(), name).value_or(FileStatus{});
    const std::string below = fmt::format("{}/{}", place, name);
    const bool excluded = ignored_.excludes(below);
    if (!excluded) {
      for (const wire::TreeItem& parent : std::exchange(parents, {})) out.add(parent);
      out.add_entry(directory.get(), name, status, path + name);
    }
    if (!S_ISDIR(status.st_mode) || (excluded && !ignored_.may_want_below(below))) continue;
    if (excluded)
      parents.emplace_back(wire::item_for(status, path + name)).kind = wire::TreeItem::Kind::kDirectory;
    write_directory(open_at(directory.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), below,
                    path + name + "/", parents, out);
    if (excluded && !parents.empty()) parents.pop_back();
  }
}

}  // namespace ironctl::builder
