#include "workspace/git.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kHarmlessKeys =
    " core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.symlinks "
    "core.ignorecase core.autocrlf core.eol core.precomposeunicode extensions.objectformat "
    "extensions.refstorage user.name user.email init.defaultbranch remote.url remote.fetch branch.remote "
    "submodule.url submodule.active branch.merge pull.rebase pull.ff push.default gc.auto ";

// Empty for anything but a small plain file.
std::string read_small(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file || !S_ISREG(status_of(file).st_mode) ||
      static_cast<uint64_t>(status_of(file).st_size) > 32 * kKiB)
    return {};
  return std::string(trim(read_to_end(file.get(), path)));
}

// Empty if it leads nowhere.
std::string follow(std::string_view path, const std::string& base) {
  const std::string joined = path.starts_with('/') ? std::string(path) : fmt::format("{}/{}", base, path);
  return path.empty() || !exists(joined) ? "" : real_path(joined);
}

// The section's name, or nothing unless the line is a plain header and no more.
std::string section_of(std::string_view line) {
  const std::string_view inside = line.substr(1, line.size() - 2);
  if (!line.ends_with(']') || inside.find_first_of("[]") != std::string_view::npos) return {};
  std::string name = to_lower(inside.substr(0, inside.find(' ')));
  return contains(kHarmlessKeys, fmt::format(" {}.", name)) ? name : "";
}

// Where the .git file in that directory points. Empty if there is none.
std::string named_git_dir(const std::string& top) {
  constexpr std::string_view kPrefix = "gitdir: ";
  const std::string pointer = read_small(top + "/.git");
  return pointer.starts_with(kPrefix) ? follow(pointer.substr(kPrefix.size()), top) : "";
}

}  // namespace

std::optional<LinkedRepository> find_linked_repository(const std::string& workspace,
                                                       const std::vector<std::string>& writable) {
  const std::string git_dir = named_git_dir(workspace);
  if (git_dir.empty() || !is_directory(git_dir)) return std::nullopt;
  const auto holds_it = [&](const std::string& directory) { return is_within(git_dir, directory); };
  // It is in sight already, and needs only protecting, even if a command has damaged it for now.
  if (holds_it(workspace) || std::any_of(writable.begin(), writable.end(), holds_it))
    return LinkedRepository{git_dir, git_dir};

  if (!exists(git_dir + "/HEAD")) return std::nullopt;
  if (follow(read_small(git_dir + "/gitdir"), git_dir) == workspace + "/.git") {
    const std::string common = follow(read_small(git_dir + "/commondir"), git_dir);
    if (absolute_path("..", git_dir) == common + "/worktrees") return LinkedRepository{git_dir, common};
  }
  // A submodule's repository points back in its config.
  for (const std::string& line : split(read_small(git_dir + "/config"), '\n')) {
    constexpr std::string_view kKey = "worktree = ";
    if (trim(line).starts_with(kKey) && follow(trim(line).substr(kKey.size()), git_dir) == workspace)
      return LinkedRepository{git_dir, git_dir};
  }
  return std::nullopt;
}

LinkedRepository claimed_repository(const std::string& top) {
  std::string git_dir = named_git_dir(top);
  if (git_dir.empty()) git_dir = absolute_path(".git", top);
  const std::string common = follow(read_small(git_dir + "/commondir"), git_dir);
  return {git_dir, common.empty() ? git_dir : common};
}

std::vector<std::string> global_git_config_files() {
  return {environment_variable("GIT_CONFIG_GLOBAL").value_or(user_home() + "/.gitconfig"),
          tools_config_home() + "/git/config",
          environment_variable("GIT_CONFIG_SYSTEM").value_or("/etc/gitconfig")};
}

std::string harmless_git_config(std::string_view config) {
  std::string kept;
  std::string section;
  for (size_t at = 0; at < config.size();) {
    const std::string_view whole =
        config.substr(at, std::min(config.find('\n', at), config.size() - 1) + 1 - at);
    at += whole.size();
    const std::string_view line = trim(whole);
    // A backslash can join lines or hide a quote, and "::" names a program to fetch with.
    const bool plain = !contains(line, "\\") && !contains(line, "::") && printable(line, "\t") == line;
    if (line.starts_with('[')) section = plain ? section_of(line) : "";
    const std::string key = fmt::format(" {}.{} ", section, to_lower(trim(line.substr(0, line.find('=')))));
    const bool remark = line.empty() || line.starts_with('#') || line.starts_with(';');
    if (plain && (remark || (!section.empty() && (line.starts_with('[') || contains(kHarmlessKeys, key)))))
      kept += whole;
  }
  return kept;
}

}  // namespace ironctl
