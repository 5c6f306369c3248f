// Claude Code.

#include <fmt/core.h>

#include "agents/preparation.hpp"
#include "agents/setup.hpp"
#include "base/text.hpp"
#include "clients/catalog.hpp"

namespace ironctl::agents {
namespace {

constexpr std::string_view kSavesDirectory = " && pwd -P >| ";
constexpr std::array kClaudeKeys{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"};
// By this much of its end, Claude Code remembers whether the user wants a key used.
constexpr size_t kRememberedEnd = 20;

std::string claude_directory() {
  return clients::path_from("CLAUDE_CONFIG_DIR", "~/.claude");
}

std::string remembered_end(const std::string& key) {
  return key.substr(key.size() - std::min(key.size(), kRememberedEnd));
}

void use_claude_login(Preparation& run, const Preparation::Hosts& hosts) {
  const std::string file = claude_directory() + "/.credentials.json";
  const Node login = run.settings(file).at({"claudeAiOauth"});
  const auto expiry_ms = to_integer(login["expiresAt"].text);
  const auto stand_in = [&] {
    const std::string token =
        run.keep_outside(login["accessToken"].text, hosts, file, {"claudeAiOauth", "accessToken"});
    return Node::map(
        {{"claudeAiOauth", Node::map({{"accessToken", Node::of(token)},
                                      {"refreshToken", Node::of(std::string(Preparation::kNoRefresh))},
                                      {"expiresAt", Node::literal("4102444800000")},
                                      {"scopes", login["scopes"]},
                                      {"subscriptionType", login["subscriptionType"]}})}});
  };
  run.use_login(".claude/.credentials.json",
                expiry_ms ? std::optional<time_t>(*expiry_ms / 1000) : std::nullopt, stand_in,
                "claude.ai claude.com platform.claude.com console.anthropic.com");
}

Node chosen_members(const Node& from, std::string_view names) {
  Node chosen{.kind = Node::Kind::kMap};
  for (const std::string& name : split(names, ' ')) {
    if (!from[name].is_null()) chosen.add(name, from[name]);
  }
  return chosen;
}

// Of ~/.claude.json, which also holds keys and the history of every other project.
Node claude_state_for(const Preparation& run, const Node& state) {
  Node chosen = chosen_members(
      state, "hasCompletedOnboarding theme editorMode mcpServers bypassPermissionsModeAccepted");
  if (state["oauthAccount"].is_map())
    chosen.add("oauthAccount", chosen_members(state["oauthAccount"],
                                              "accountUuid emailAddress organizationUuid displayName"));
  chosen.add(
      "projects",
      Node::map({{run.workspace().str(),
                  chosen_members(state["projects"][run.workspace().str()],
                                 "hasTrustDialogAccepted mcpServers allowedTools enabledMcpjsonServers")}}));
  return chosen;
}

}  // namespace

void prepare_claude(Preparation& run) {
  const std::string directory = claude_directory();
  clients::Document settings = run.settings(directory + "/settings.json");
  const clients::Document state =
      run.settings(clients::find_client("claude-code").user_file().value_or(""), "claude-code");
  const auto value_of = [&](const std::string& name) {
    const std::string& set = settings.at({"env", name}).text;
    return set.empty() ? variable_or(name) : set;
  };
  const Preparation::Hosts hosts = run.allow_model(value_of("ANTHROPIC_BASE_URL"), "api.anthropic.com");
  const std::string api_key =
      value_of(kClaudeKeys[0]).empty() ? state.at({"primaryApiKey"}).text : value_of(kClaudeKeys[0]);
  const bool declined =
      !api_key.empty() && std::ranges::count(state.at({"customApiKeyResponses", "rejected"}).items,
                                             remembered_end(api_key), &Node::text) > 0;
  bool has_key = false;
  for (const std::string name : kClaudeKeys) {
    const bool is_api_key = name == kClaudeKeys[0];
    if (!is_api_key || !declined)
      has_key = run.keep_variable_outside(name, hosts, is_api_key ? api_key : value_of(name)) || has_key;
    settings.remove({"env", name});
  }
  if (const std::string helper = settings.at({"apiKeyHelper"}).text; !helper.empty()) {
    if (!std::exchange(has_key, true))
      run.keep_output_outside("ANTHROPIC_AUTH_TOKEN", hosts, {"/bin/sh", "-c", helper});
    settings.remove({"apiKeyHelper"});
  }
  if (!has_key) use_claude_login(run, hosts);

  Node chosen = claude_state_for(run, state.at({}));
  if (const std::string placeholder = run.variable(kClaudeKeys[0]); !placeholder.empty())
    chosen.add("customApiKeyResponses",
               Node::map({{"approved", Node::of(std::vector{remembered_end(placeholder)})}}));
  run.relocate(directory, ".claude");
  run.write(".claude.json", on_one_line(chosen));
  run.write(".claude/settings.json", trim(settings.bytes()).empty() ? "{}" : settings.bytes());
  for (const char* name : {"CLAUDE.md", "keybindings.json", "agents", "commands", "hooks", "output-styles",
                           "rules", "skills", "plugins"})
    run.copy(fmt::format("{}/{}", directory, name), fmt::format(".claude/{}", name));

  run.pass_variables("ANTHROPIC_ CLAUDE_CODE_ BASH_ MAX_THINKING_ DISABLE_");
  for (const char* name : {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER",
                           "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"})
    run.set(name, "1");
  // On the command line, so that they hold over a project's settings, and over its `ironctl setup`.
  Node overrides = Node::map({{"sandbox", Node::map({{"enabled", Node::literal("false")}})},
                              {"env", Node::map({{"CLAUDE_CODE_SHELL_PREFIX", Node::of("")}})}});
  if (settings.at({"statusLine"}).is_null())
    overrides.add("statusLine",
                  Node::map({{"type", Node::of("command")},
                             {"command", Node::of("echo 'ironctl: all of this runs in gVisor'")}}));
  run.arguments = {"--settings", on_one_line(overrides)};
}

// The prefix is the one way that fails closed: with a hook or CLAUDE_CODE_SHELL, a missing program means the
// host's shell. It gets the commands of Bash and of Monitor.
void contain_claude(Setup& setup) {
  const std::string file = setup.place(claude_directory() + "/settings.json", ".claude/settings.local.json");
  const std::string shell = setup.write_shell(claude_directory());
  setup.set(file, {"env", "CLAUDE_CODE_SHELL_PREFIX"}, Node::of(shell));
  // runsc cannot start within it.
  setup.set(file, {"sandbox", "enabled"}, Node::literal("false"));
  // "//" starts an absolute path. The last two keep its file tools from taking all this away.
  std::vector<std::string> rules{"PowerShell", fmt::format("Edit(/{})", shell),
                                 "Edit(//**/.claude/settings*.json)"};
  if (!file.ends_with("/.claude/settings.json") && !setup.project())
    rules.push_back(fmt::format("Edit(/{})", file));
  for (const std::string& pattern : setup.policy().deny_paths) {
    const std::string path =
        pattern.starts_with('/') ? pattern : absolute_path(pattern, pattern.starts_with("**/") ? "/" : "/**");
    for (const char* tool : {"Read", "Edit"})
      rules.insert(rules.end(), {fmt::format("{}(/{})", tool, path), fmt::format("{}(/{}/**)", tool, path)});
  }
  for (const std::string& rule : rules) setup.append(file, {"permissions", "deny"}, Node::of(rule));
  setup.denies_paths = true;
  if (setup.current(file, {"statusLine"}).is_null() &&
      setup.current(claude_directory() + "/settings.json", {"statusLine"}).is_null())
    setup.set(
        file, {"statusLine"},
        Node::map({{"type", Node::of("command")}, {"command", Node::of(shell_quoted(shell) + " --status")}}));
}

// A model words only what lies in the middle of a tool's line, and sets no variable of the prefix. So it can
// remove neither sign, and if a later Claude Code drops one of the two, the other still holds.
ClaudeLine ClaudeLine::read(const std::string& line, bool has_project_variable) {
  const size_t end = line.rfind(kSavesDirectory);
  if (end == std::string::npos) return {.is_users = has_project_variable, .command = line};
  std::string file = line.substr(end + kSavesDirectory.size());
  if (!file.starts_with('/') || !file.ends_with("-cwd") || percent_encoded(file, "/") != file)
    return {.command = line};
  return {.command = line.substr(0, end), .directory_file = std::move(file)};
}

}  // namespace ironctl::agents
