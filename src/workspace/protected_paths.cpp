#include "workspace/protected_paths.hpp"

#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using Leeway = ProtectedPath::Leeway;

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

std::vector<std::string> entries_of(const std::string& folder) {
  const Fd dir(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  std::vector<std::string> paths = dir ? list_dir(dir.get()) : std::vector<std::string>();
  for (std::string& path : paths) path.insert(0, folder + "/");
  return paths;
}

void add_git_dir(const std::string& git_dir, std::vector<ProtectedPath>& paths) {
  paths.insert(paths.end(), {{git_dir + "/hooks", Leeway::kSampleHooks},
                             {git_dir + "/config", Leeway::kPlainGitConfig},
                             {git_dir + "/config.worktree"},
                             {git_dir + "/commondir"}});
}

}  // namespace

std::vector<ProtectedPath> protected_in_git_dir(const std::string& git_dir, const std::string& own_worktree) {
  std::vector<ProtectedPath> paths;
  add_git_dir(git_dir, paths);
  for (const std::string& hook : entries_of(git_dir + "/hooks")) {
    // A hook is often a link to a script of the project.
    if (const std::string target = real_path_so_far(hook); target != hook && exists(hook))
      paths.push_back({target});
  }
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
    modules.size() <= kMostSingly&& exists(module + "/HEAD") ? add_git_dir(module, paths)
                                                             : paths.push_back({module});
  }
  return paths;
}

std::vector<ProtectedPath> protected_in_workspace(const std::string& workspace) {
  std::vector<ProtectedPath> paths = protected_in_git_dir(workspace + "/.git");
  for (const std::string& path : split(kAtTheRoot, ' ')) paths.push_back({absolute_path(path, workspace)});
  return paths;
}

}  // namespace ironctl
