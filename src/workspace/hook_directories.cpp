#include "workspace/hook_directories.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "workspace/git.hpp"

namespace ironctl {
namespace {

constexpr size_t kMostConfigFiles = 200;

// git takes such a file for an empty one. One command could make it unreadable, and the next undo that.
void refuse_if_unreadable(const std::string& file) {
  if (!file.starts_with('/') || ::access(file.c_str(), R_OK) == 0 || errno != EACCES) return;
  std::string unreadable = file;
  FileStatus status{};
  while (::stat(unreadable.c_str(), &status) < 0 && !unreadable.empty())
    unreadable.erase(unreadable.rfind('/'));
  // No command could have changed another user's.
  if (unreadable.empty() || status.st_uid != ::geteuid()) return;
  throw Error(fmt::format(
      "{} cannot be read, so the hooks that it names cannot be protected. Open {} with chmod u+rX",
      quote(file), quote(unreadable)));
}

// A command can damage a repository so that git does not find it, or change what an includeIf tests. So git
// is shown no repository, and is given one at a time each file that any condition could bring in.
class HooksPathReader {
 public:
  HooksPathReader(const HostGit& git, FileStamps& sources) : git_(git), sources_(sources) {}

  void read_users_settings() {
    for (const std::string& file : global_git_config_files()) depend_on(file);
    read({});
  }

  void read_file(const std::string& file) {
    depend_on(file);
    FileStatus status{};
    if (::stat(file.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return;
    // The name stays, as git takes a relative include from beside a symlink.
    const size_t name = file.rfind('/') + 1;
    const std::string plain = absolute_path(file.substr(name), real_path(file.substr(0, name)));
    if (!seen_.insert(plain).second) return;
    if (seen_.size() > kMostConfigFiles)
      throw Error(fmt::format("git's settings include more than {} files. Merge some", kMostConfigFiles));
    read({"--file", plain});
  }

  [[nodiscard]] const std::set<std::string>& values() const { return values_; }

 private:
  void depend_on(const std::string& file) {
    sources_.add(file);
    refuse_if_unreadable(file);
  }

  void read(std::vector<std::string> words) {
    words.insert(words.begin(), {"-C", "/", "config"});
    words.insert(words.end(), {"--no-includes", "--null", "--show-origin", "--get-regexp",
                               R"(^(core\.hookspath|include(if\..*)?\.path)$)"});
    const std::vector<std::string> fields = git_.ask(words);
    for (size_t i = 0; i + 1 < fields.size(); i += 2) {
      const auto [key, value] = key_and_value(fields[i + 1]);
      const std::string path = expanded(value);
      const std::string origin = fields[i].substr(fields[i].find(':') + 1);
      // An empty core.hooksPath turns hooks off.
      if (path.empty()) continue;
      if (key == "core.hookspath") {
        values_.insert(path);
      } else if (path.starts_with('/')) {
        read_file(path);
      } else if (origin.starts_with('/')) {
        read_file(origin.substr(0, origin.rfind('/') + 1) + path);
      }
    }
  }

  // Empty if it leads nowhere on this machine, as with a shared config that names another's user.
  [[nodiscard]] std::string expanded(std::string value) const {
    constexpr std::string_view kOptional = ":(optional)";
    if (value.starts_with(kOptional)) value.erase(0, kOptional.size());
    if (value.starts_with("~/")) return user_home() + value.substr(1);
    if (!value.starts_with('~') && !value.starts_with("%(")) return value;
    try {
      return join(
          git_.ask({"-C", "/", "-c", "ironctl.path=" + value, "config", "--null", "--path", "ironctl.path"}),
          "");
    } catch (const Error& error) {
      if (error.code() != HostGit::kRefused) throw;
      return {};
    }
  }

  const HostGit& git_;
  FileStamps& sources_;
  std::set<std::string> seen_;
  std::set<std::string> values_;
};

}  // namespace

HookDirectories find_hook_directories(const HostGit& git, const std::string& workspace) {
  HookDirectories found;
  HooksPathReader users(git, found.sources);
  users.read_users_settings();
  const auto add_repository = [&](const std::string& top) {
    const LinkedRepository repository = claimed_repository(top);
    HooksPathReader reader = users;
    reader.read_file(repository.common_dir + "/config");
    reader.read_file(repository.git_dir + "/config.worktree");
    for (const std::string& value : reader.values()) {
      found.directories.insert(absolute_path(value, top));
      // After a symlink, ".." leads elsewhere than it seems to.
      if (contains(value, ".."))
        found.directories.insert(value.starts_with('/') ? value : fmt::format("{}/{}", top, value));
    }
    if (top != workspace) found.directories.insert(repository.common_dir + "/hooks");
  };
  add_repository(workspace);
  const uid_t owner = status_at(AT_FDCWD, workspace).value_or(FileStatus{}).st_uid;
  for (std::string above = workspace; above != "/";) {
    above = absolute_path("..", above);
    found.sources.add(above + "/.git/config");
    // As in git, a stranger's repository in a shared directory does not count.
    const auto status = status_at(AT_FDCWD, above + "/.git");
    if (status && status->st_uid == owner) add_repository(above);
  }
  // Nothing else watches these for a new link into the workspace.
  for (const std::string& directory : found.directories) {
    if (!is_within(directory, workspace) && !is_within(workspace, directory)) found.sources.add(directory);
  }
  return found;
}

}  // namespace ironctl
