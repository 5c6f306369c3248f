#include "workspace/protected_paths.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using Exemption = ProtectedPath::Exemption;

// docs/security.md has this list too.
constexpr std::string_view kAtTheRoot =
    // With HEAD, git would take the workspace itself for a repository, and obey a config beside it.
    "HEAD .githooks .husky .pre-commit-config.yaml .envrc .devcontainer "
    ".vscode/tasks.json .vscode/launch.json .vscode/settings.json .vscode/mcp.json .zed/tasks.json "
    ".zed/settings.json "
    ".idea/runConfigurations .idea/workspace.xml "
    ".mcp.json .roo/mcp.json .roomodes .cursor/mcp.json .cursor/hooks.json .cursor/cli.json "
    ".claude/settings.json .claude/settings.local.json .claude/commands .claude/agents .claude/hooks "
    ".claude/skills "
    ".gemini/settings.json .codex/config.toml opencode.json opencode.jsonc .opencode .continue/mcpServers "
    ".devin/mcp_config.json .windsurf/hooks.json .clinerules/hooks";

constexpr std::string_view kHookNames =
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg "
    "post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive "
    "post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate "
    "fsmonitor-watchman p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit "
    "post-index-change";

std::vector<std::string> entries_of(const std::string& directory) {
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

void add_git_dir(const std::string& git_dir, std::vector<ProtectedPath>& paths) {
  paths.insert(paths.end(), {{git_dir + "/hooks", Exemption::kSampleHooks},
                             {git_dir + "/config", Exemption::kPlainGitConfig},
                             {git_dir + "/config.worktree"},
                             {git_dir + "/commondir"}});
  for (const std::string& hook : entries_of(git_dir + "/hooks")) {
    // A hook is often a link to a script of the project.
    FileStatus status{};
    if (::lstat(hook.c_str(), &status) < 0 || S_ISLNK(status.st_mode)) paths.push_back({hook});
  }
}

}  // namespace

std::vector<ProtectedPath> protected_in_git_dir(const std::string& git_dir, const std::string& own_worktree) {
  std::vector<ProtectedPath> paths;
  add_git_dir(git_dir, paths);
  // Each path is a mount, so past this many the entries are made read-only whole.
  constexpr size_t kMostSingly = 16;
  const std::vector<std::string> worktrees = entries_of(git_dir + "/worktrees");
  for (const std::string& worktree : worktrees) {
    if (worktrees.size() > kMostSingly && worktree != own_worktree) {
      paths.push_back({worktree});
    } else {
      paths.insert(paths.end(),
                   {{worktree + "/commondir"}, {worktree + "/gitdir"}, {worktree + "/config.worktree"}});
    }
  }
  const std::vector<std::string> modules = entries_of(git_dir + "/modules");
  for (const std::string& module : modules) {
    if (modules.size() <= kMostSingly && exists(module + "/HEAD")) {
      add_git_dir(module, paths);
    } else {
      paths.push_back({module});
    }
  }
  return paths;
}

std::vector<ProtectedPath> protected_in_hook_directory(const std::string& directory) {
  std::vector<ProtectedPath> paths;
  // Husky's hooks are stubs, which run the files beside and above them. Each may still be a link that leads
  // out.
  if (directory.ends_with("/.husky/_")) paths = protected_in_hook_directory(absolute_path("..", directory));
  if (directory.ends_with("/.husky")) paths.push_back({directory});
  for (const std::string& name : split(kHookNames, ' '))
    paths.push_back({fmt::format("{}/{}", directory, name)});
  return paths;
}

std::vector<ProtectedPath> protected_in_workspace(const std::string& workspace) {
  std::vector<ProtectedPath> paths = protected_in_git_dir(workspace + "/.git");
  for (const std::string& path : split(kAtTheRoot, ' ')) paths.push_back({absolute_path(path, workspace)});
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
