#include "workspace/protected_paths.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using Handling = ProtectedPath::Handling;

// What one program on the host takes from a project and runs or obeys. A whole directory is better than its
// files: it also holds what the program learns to read tomorrow, and saving a file in it lifts no mount.
struct Tool {
  std::string_view name;
  std::string_view paths;     // separated by spaces
  std::string_view harmless;  // see ProtectedPath
};

// docs/security.md has this table too.
constexpr std::array kTools{
    Tool{"git", ".githooks .husky .pre-commit-config.yaml"},
    Tool{"direnv", ".envrc"},
    Tool{"Dev containers", ".devcontainer"},
    Tool{"VS Code", ".vscode", "extensions.json"},
    Tool{"Zed", ".zed"},
    Tool{"JetBrains", ".idea"},
    // Not all of .claude, where Claude Code keeps whole worktrees.
    Tool{"Claude Code",
         ".mcp.json .claude/settings.json .claude/settings.local.json .claude/commands .claude/agents "
         ".claude/hooks .claude/skills"},
    Tool{"Cline", ".cline .clinerules/hooks"},
    Tool{"Codex", ".codex"},
    Tool{"Continue", ".continue", "rules"},
    Tool{"Copilot", ".github/hooks"},
    Tool{"Cursor", ".cursor", "rules"},
    Tool{"Devin and Windsurf", ".devin .windsurf", "rules"},
    Tool{"Gemini CLI", ".gemini"},
    Tool{"opencode", ".opencode opencode.json opencode.jsonc"},
    Tool{"Roo Code", ".roo .roomodes", "rules rules-*"},
};

// Of submodules and worktrees.
constexpr size_t kMostGitDirs = 1000;

constexpr std::string_view kHookNames =
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg "
    "post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive "
    "post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate "
    "fsmonitor-watchman p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit "
    "post-index-change";

std::vector<std::string> entries_of(const std::string& directory, FileStamps* sources) {
  if (sources != nullptr) sources->add(directory);
  const Fd dir(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // One command could make it unreadable, and the next undo that and find nothing in it protected.
  if (!dir && errno == EACCES) {
    throw Error(
        fmt::format("{} cannot be read, so what git runs from there cannot be protected. Open it and the "
                    "directories above it with chmod u+rx",
                    quote(directory)));
  }
  std::vector<std::string> paths = dir ? list_dir(dir.get()) : std::vector<std::string>();
  for (std::string& path : paths) path.insert(0, directory + "/");
  return paths;
}

void add_rebase_todo(const std::string& git_dir, std::vector<ProtectedPath>& paths) {
  paths.push_back({git_dir + "/rebase-merge/git-rebase-todo", Handling::kRebaseTodo});
}

}  // namespace

bool ProtectedPath::is_harmless(const std::string& name) const {
  return std::ranges::any_of(split(harmless, ' '), [&](const std::string& glob) {
    return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  });
}

std::vector<ProtectedPath> protected_in_git_dir(const std::string& git_dir, FileStamps* sources) {
  std::vector<ProtectedPath> paths;
  // With whether each is a repository. A submodule's name may have slashes, and the others are its parts.
  std::vector<std::pair<std::string, bool>> found{{git_dir, true}};
  size_t worktrees = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [directory, is_repository] = found[i];
    for (const std::string& module :
         entries_of(is_repository ? directory + "/modules" : directory, sources)) {
      const auto has = [&](const char* name) {
        return exists(module + name) && !is_directory(module + name);
      };
      if (is_symlink(module)) paths.push_back({module});
      if (!is_symlink(module)) found.emplace_back(module, has("/HEAD") || has("/config"));
    }
    if (is_repository) {
      paths.insert(paths.end(), {{directory + "/hooks", Handling::kReadOnly, "*.sample"},
                                 {directory + "/config", Handling::kGitConfig},
                                 {directory + "/config.worktree"},
                                 {directory + "/commondir"}});
      add_rebase_todo(directory, paths);
      for (const std::string& hook : entries_of(directory + "/hooks", sources)) {
        // A hook is often a link to a script of the project.
        FileStatus status{};
        if (::lstat(hook.c_str(), &status) < 0 || S_ISLNK(status.st_mode)) paths.push_back({hook});
      }
      for (const std::string& worktree : entries_of(directory + "/worktrees", sources)) {
        paths.insert(paths.end(),
                     {{worktree + "/commondir"}, {worktree + "/gitdir"}, {worktree + "/config.worktree"}});
        add_rebase_todo(worktree, paths);
        ++worktrees;
      }
    }
    if (found.size() + worktrees > kMostGitDirs) {
      throw Error(
          fmt::format("{} has more than the limit of {} submodules and worktrees, so they cannot be "
                      "protected. Use --workspace-mode copy",
                      git_dir, kMostGitDirs));
    }
  }
  return paths;
}

std::vector<ProtectedPath> protected_in_hook_directory(const std::string& directory) {
  std::vector<ProtectedPath> paths;
  // Husky's hooks are stubs, which run the files beside and above them. Each may still be a link that leads
  // out.
  if (directory.ends_with("/.husky/_")) paths = protected_in_hook_directory(absolute_path("..", directory));
  if (directory.ends_with("/.husky")) paths.push_back({directory, Handling::kOwnVersion});
  for (const std::string& name : split(kHookNames, ' '))
    paths.push_back({fmt::format("{}/{}", directory, name)});
  return paths;
}

std::vector<ProtectedPath> protected_in_workspace(const std::string& workspace, FileStamps* sources) {
  std::vector<ProtectedPath> paths = protected_in_git_dir(workspace + "/.git", sources);
  // With HEAD, git would take the workspace itself for a repository, and obey a config beside it.
  paths.push_back({workspace + "/HEAD"});
  for (const Tool& tool : kTools) {
    for (const std::string& path : split(tool.paths, ' '))
      paths.push_back({absolute_path(path, workspace), Handling::kOwnVersion, tool.harmless});
  }
  return paths;
}

std::vector<std::string> links_and_end_of(const std::string& path) {
  try {
    const RootDir root("/");
    std::vector<std::string> steps = root.steps_to(path);
    std::erase_if(steps, [](const std::string& step) { return !is_symlink(step); });
    steps.push_back(root.resolve(path));
    return steps;
  } catch (const Error& error) {
    if (error.code() != ELOOP && error.code() != EACCES) throw;
    return {};
  }
}

}  // namespace ironctl
