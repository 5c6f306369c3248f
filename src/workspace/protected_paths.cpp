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

void add_git_dir(const std::string& git_dir, std::vector<ProtectedPath>& paths) {
  paths.insert(paths.end(), {{git_dir + "/hooks", Leeway::kSampleHooks},
                             {git_dir + "/config", Leeway::kPlainGitConfig},
                             {git_dir + "/config.worktree"},
                             {git_dir + "/commondir"}});
}

}  // namespace

std::vector<ProtectedPath> protected_in_git_dir(const std::string& git_dir) {
  std::vector<ProtectedPath> paths;
  add_git_dir(git_dir, paths);
  // Other checkouts of this repository obey what is in these.
  if (exists(git_dir + "/worktrees")) paths.push_back({git_dir + "/worktrees"});
  if (const Fd modules(
          ::open((git_dir + "/modules").c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
      modules) {
    constexpr size_t kMostSingly = 16;
    const std::vector<std::string> names = list_dir(modules.get());
    // Each path is a mount, so a crowd of submodules, or a folder of them, is made read-only whole.
    if (names.size() > kMostSingly) paths.push_back({git_dir + "/modules"});
    for (const std::string& name : names.size() > kMostSingly ? std::vector<std::string>() : names) {
      const std::string module = absolute_path(name, git_dir + "/modules");
      exists(module + "/HEAD") ? add_git_dir(module, paths) : paths.push_back({module});
    }
  }
  return paths;
}

std::vector<ProtectedPath> protected_in_workspace(const std::string& workspace) {
  std::vector<ProtectedPath> paths = protected_in_git_dir(workspace + "/.git");
  for (const std::string& path : split(kAtTheRoot, ' ')) paths.push_back({absolute_path(path, workspace)});
  return paths;
}

}  // namespace ironctl
