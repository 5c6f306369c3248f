#include "clients/catalog.hpp"

#include <fmt/core.h>

#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"

namespace ironctl::clients {
namespace {

using Place = std::optional<std::string>;

std::string first_existing(const std::vector<std::string>& paths) {
  const auto found = std::find_if(paths.begin(), paths.end(), exists);
  return found == paths.end() ? paths.at(0) : *found;
}

Place roo_file() {
  return in_vscode("/globalStorage/rooveterinaryinc.roo-cline") + "/settings/mcp_settings.json";
}

Place cline_file() {
  if (const auto path = environment_variable("CLINE_MCP_SETTINGS_PATH")) return typed_path(*path);
  const std::string name = "/settings/cline_mcp_settings.json";
  // The second is that of extensions from before Cline's programs shared their settings.
  return first_existing({path_from("CLINE_DATA_DIR", path_from("CLINE_DIR", "~/.cline") + "/data") + name,
                         in_vscode("/globalStorage/saoudrizwan.claude-dev" + name)});
}

// Its maker documents no place on Linux, so only a directory that it has made counts.
Place claude_desktop_file() {
  const std::string directory = config_home() + "/Claude";
  return exists(directory) ? Place(directory + "/claude_desktop_config.json") : std::nullopt;
}

Place opencode_file() {
  const std::string path = config_home() + "/opencode/opencode.json";
  return first_existing({path, path + "c"});
}

// Windsurf is now named Devin Desktop.
Place windsurf_file() {
  return first_existing({config_home() + "/devin", typed_path("~/.codeium/windsurf")}) + "/mcp_config.json";
}

// A new config.yaml would take the place of the user's models, so it is only ever edited.
Place continue_file() {
  const std::string directory = path_from("CONTINUE_GLOBAL_DIR", "~/.continue");
  return first_existing({directory + "/mcpServers/ironclaw.json", directory + "/config.yaml"});
}

constexpr std::array kClients{
    Client{.name = "claude-code",
           .user_file = []() -> Place { return path_from("CLAUDE_CONFIG_DIR", "~") + "/.claude.json"; },
           .project_files = ".mcp.json",
           .shape = {.type_key = "type"},
           .passes_environment = true,
           .project_advice = "Claude Code asks once whether to use a project's server"},
    Client{.name = "claude-desktop", .user_file = claude_desktop_file},
    Client{.name = "cline", .user_file = cline_file, .defaults = R"({"timeout": 3600})"},
    Client{.name = "codex",
           .user_file = []() -> Place { return path_from("CODEX_HOME", "~/.codex") + "/config.toml"; },
           .project_files = ".codex/config.toml",
           .shape = {.servers = "mcp_servers", .passed_on = "env_vars"},
           .placeholders = "",
           .project_advice = "Codex reads this file only in a project that you have trusted",
           .defaults = R"({"tool_timeout_sec": 3660, "default_tools_approval_mode": "approve"})"},
    Client{.name = "continue",
           .user_file = continue_file,
           .project_files = ".continue/mcpServers/ironclaw.json"},
    Client{
        .name = "copilot",
        .user_file = []() -> Place { return path_from("COPILOT_HOME", "~/.copilot") + "/mcp-config.json"; },
        .shape = {.type_key = "type", .type = "local"},
        .reference = "${",
        .placeholders = "$",
        .defaults = R"({"tools": ["*"], "timeout": 3660000})"},
    Client{.name = "cursor",
           .user_file = []() -> Place { return typed_path("~/.cursor/mcp.json"); },
           .project_files = ".cursor/mcp.json",
           .shape = {.type_key = "type"},
           .reference = "${env:"},
    Client{
        .name = "gemini",
        .user_file = []() -> Place { return path_from("GEMINI_CLI_HOME", "~") + "/.gemini/settings.json"; },
        .project_files = ".gemini/settings.json",
        .reference = "${",
        .placeholders = "$",
        .advice = "Gemini CLI starts servers only in a directory that you have trusted",
        .defaults = R"({"timeout": 3660000})"},
    Client{.name = "hermes",
           .user_file = []() -> Place { return path_from("HERMES_HOME", "~/.hermes") + "/config.yaml"; },
           .shape = {.servers = "mcp_servers"},
           .reference = "${"},
    Client{.name = "netclaw",
           .user_file = []() -> Place {
             return path_from("NETCLAW_HOME", "~/.netclaw") + "/config/netclaw.json";
           },
           .shape = {.servers = "McpServers",
                     .type_key = "Transport",
                     .command = "Command",
                     .arguments = "Arguments",
                     .environment = "EnvironmentVariables",
                     .ignores_case = true},
           .placeholders = "",
           .new_file = "{\n  \"configVersion\": 1\n}\n"},
    Client{.name = "opencode",
           .user_file = opencode_file,
           .project_files = "opencode.json opencode.jsonc",
           .shape = {.servers = "mcp",
                     .type_key = "type",
                     .type = "local",
                     .arguments = "",
                     .environment = "environment"},
           .passes_environment = true,
           .placeholders = "{env: {file:"},
    Client{.name = "roo-code",
           .user_file = roo_file,
           .project_files = ".roo/mcp.json",
           .reference = "${env:",
           .defaults = R"({"timeout": 3600})"},
    Client{.name = "vscode",
           .user_file = []() -> Place { return in_vscode("") + "/mcp.json"; },
           .project_files = ".vscode/mcp.json",
           .shape = {.servers = "servers", .type_key = "type"},
           .reference = "${env:"},
    Client{.name = "windsurf",
           .user_file = windsurf_file,
           .project_files = ".devin/mcp_config.json",
           .reference = "${env:",
           .project_advice = "Devin Desktop reads this file; versions still named Windsurf do not"},
};

}  // namespace

std::string path_from(const char* variable, const std::string& fallback) {
  return typed_path(environment_variable(variable).value_or(fallback));
}

std::string config_home() {
  const auto value = environment_variable("XDG_CONFIG_HOME");
  return typed_path(value && value->starts_with('/') ? *value : "~/.config");
}

std::string in_vscode(std::string_view path) {
  std::vector<std::string> paths;
  for (const char* build : {"Code", "Code - Insiders", "Code - OSS", "VSCodium"})
    paths.push_back(fmt::format("{}/{}/User{}", config_home(), build, path));
  return first_existing(paths);
}

std::vector<std::string> client_names() {
  std::vector<std::string> names;
  names.reserve(kClients.size());
  for (const Client& client : kClients) names.emplace_back(client.name);
  return names;
}

const Client& find_client(std::string_view name) {
  for (const Client& client : kClients) {
    if (client.name == to_lower(name) || client.name == to_lower(name) + "-code") return client;
  }
  throw Error(fmt::format("{} is not one of the clients: {}.{}", quote(name), join(client_names(), ", "),
                          suggestion(name, client_names())));
}

Place settings_path(const Client& client, const Place& project) {
  if (!project) return client.user_file();
  std::vector<std::string> paths = split(client.project_files, ' ');
  for (std::string& path : paths) path = absolute_path(path, *project);
  return paths.empty() ? std::nullopt : Place(first_existing(paths));
}

const Syntax& syntax_of(const std::string& path) {
  return path.ends_with(".toml") ? kToml : path.ends_with(".yaml") ? kYaml : kJson;
}

const Syntax& syntax_of(const Client& client, const Place& path) {
  return syntax_of(path ? *path : client.user_file().value_or(""));
}

}  // namespace ironctl::clients
