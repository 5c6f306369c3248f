#include "base/root_dir.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr int kMaxSymlinks = 40;
constexpr int kStep = O_PATH | O_DIRECTORY | O_NOFOLLOW;

}  // namespace

// The deepest directory reached, and the names still to go, last first.
struct RootDir::Walk {
  Directory directory;
  std::vector<std::string> left;
  size_t created = 0;

  void push(std::string_view path) {
    const std::vector<std::string> names = split(path, '/');
    std::copy_if(names.rbegin(), names.rend(), std::back_inserter(left),
                 [](const auto& name) { return name != "."; });
  }
};

RootDir::Walk RootDir::walk(std::string_view path, bool follow_last, bool create,
                            std::vector<std::string>* steps) const {
  Walk at{{duplicate(root_.get()), ""}, {}};
  at.push(path);
  for (int links = 0; !at.left.empty();) {
    const std::string name = at.left.back();
    if (name == "..") {
      // Walking down again is safe even if the directory has just been moved; opening ".." would not be.
      at.left.pop_back();
      at.push(absolute_path("..", at.directory.path));
      at.directory = {duplicate(root_.get()), ""};
      continue;
    }
    if (steps != nullptr) steps->push_back(absolute_path(name, at.directory.path));
    const auto status = status_at(at.directory.fd.get(), name);
    if (status && S_ISLNK(status->st_mode) && (follow_last || at.left.size() > 1)) {
      if (++links > kMaxSymlinks) throw os_error(ELOOP, "resolve", quote(path));
      const std::string target = read_link(at.directory.fd.get(), name);
      at.left.pop_back();
      at.push(target);
      if (target.starts_with('/')) at.directory = {duplicate(root_.get()), ""};
      continue;
    }
    if (status ? !S_ISDIR(status->st_mode) : !create) break;
    if (at.directory.path.size() + name.size() >= PATH_MAX)
      throw os_error(ENAMETOOLONG, "resolve", quote(path));
    if (!status) {
      ++at.created;
      check(::mkdirat(at.directory.fd.get(), name.c_str(), 0755), "create", quote(path));
      check(::fchmodat(at.directory.fd.get(), name.c_str(), 0755, 0), "set the mode of", quote(path));
    }
    at.directory.fd = open_at(at.directory.fd.get(), name, kStep);
    at.directory.path.append("/").append(name);
    at.left.pop_back();
  }
  return at;
}

std::optional<RootDir::Entry> RootDir::find(std::string_view path, bool follow_last) const {
  Walk at = walk(path, follow_last, false);
  if (at.left.size() > 1) return std::nullopt;
  const std::string name = at.left.empty() ? "." : at.left[0];
  const auto status = status_at(at.directory.fd.get(), name);
  if (!status) return std::nullopt;
  return Entry{std::move(at.directory.fd), name, absolute_path(name, at.directory.path), *status};
}

std::optional<RootDir::Directory> RootDir::find_directory(std::string_view path) const {
  Walk at = walk(path, true, false);
  if (!at.left.empty()) return std::nullopt;
  return std::move(at.directory);
}

RootDir::Directory RootDir::make_directory(std::string_view path) const {
  Walk at = walk(path, true, true);
  at.directory.created = at.created;
  if (at.left.empty()) return std::move(at.directory);
  throw Error(
      fmt::format("{} is needed as a folder, but is a file", quote(at.directory.path + "/" + at.left.back())),
      ENOTDIR);
}

std::string RootDir::resolve(std::string_view path) const {
  Walk at = walk(path, true, false);
  std::reverse(at.left.begin(), at.left.end());
  return absolute_path(join(at.left, "/"), at.directory.path);
}

std::vector<std::string> RootDir::steps_to(std::string_view path) const {
  std::vector<std::string> steps;
  const Walk at = walk(path, true, false, &steps);
  // The walk stops at the first name that is missing.
  for (size_t name = at.left.size(); name > 1; --name)
    steps.push_back(absolute_path(at.left[name - 2], steps.back()));
  return steps;
}

}  // namespace ironctl
