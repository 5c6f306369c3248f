#include "agents/catalog.hpp"

#include <array>

#include "base/text.hpp"

namespace ironctl::agents {
namespace {

constexpr std::array kAgents{
    Agent{"claude", "claude-code", "claude", prepare_claude, contain_claude, true,
          ".claude/settings.json .claude/settings.local.json"},
    Agent{"codex", "codex", "codex", prepare_codex, contain_codex, true, ".codex/config.toml"},
    Agent{"gemini", "gemini", "gemini", prepare_gemini, contain_gemini, true},
    Agent{"opencode", "opencode", "opencode", prepare_opencode, contain_opencode, true,
          "opencode.json opencode.jsonc .opencode/opencode.json .opencode/opencode.jsonc"},
    Agent{"copilot", "copilot", "copilot", prepare_copilot, contain_copilot, false},
    Agent{"cursor", "cursor", "", nullptr, contain_cursor, false},
    Agent{"vscode", "vscode", "", nullptr, contain_vscode, false},
    Agent{"cline", "cline", "", nullptr, contain_cline, false},
    Agent{"roo-code", "roo-code", "", nullptr, contain_roo, false},
};

}  // namespace

std::span<const Agent> all_agents() {
  return kAgents;
}

const Agent* find_agent(std::string_view name) {
  for (const Agent& agent : kAgents) {
    if (agent.name == to_lower(name) || agent.client == to_lower(name)) return &agent;
  }
  return nullptr;
}

}  // namespace ironctl::agents
