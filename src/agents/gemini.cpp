// Google's Gemini CLI.

#include <fmt/core.h>

#include "agents/preparation.hpp"
#include "agents/setup.hpp"
#include "base/text.hpp"
#include "clients/catalog.hpp"
#include "wire/messages.hpp"

namespace ironctl::agents {
namespace {

std::string gemini_directory() {
  return clients::path_from("GEMINI_CLI_HOME", "~") + "/.gemini";
}

// Of a file of NAME=VALUE lines.
std::string dotenv_value(const std::string& path, std::string_view name) {
  for (const std::string& text : split(decode_text_file(try_read_file(path).value_or("")), '\n')) {
    std::string_view line = trim(text);
    if (line.starts_with("export ")) line = trim(line.substr(7));
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos || trim(line.substr(0, equals)) != name) continue;
    const std::string_view value = trim(line.substr(equals + 1));
    const bool quoted = value.starts_with('"') || value.starts_with('\'');
    return std::string(quoted ? value.substr(1, value.find(value[0], 1) - 1)
                              : trim(value.substr(0, value.find(" #"))));
  }
  return {};
}

}  // namespace

void prepare_gemini(Preparation& run) {
  const std::string directory = gemini_directory();
  const clients::Document settings = run.settings(directory + "/settings.json", "gemini");
  const auto value_of = [&](const std::string& name) {
    return variable_or(name, dotenv_value(directory + "/.env", name));
  };
  const Preparation::Hosts hosts =
      run.allow_model(value_of("GOOGLE_GEMINI_BASE_URL"), "generativelanguage.googleapis.com");
  bool has_key = false;
  for (const char* name : {"GEMINI_API_KEY", "GOOGLE_API_KEY"})
    has_key = run.keep_variable_outside(name, hosts, value_of(name)) || has_key;
  if (!has_key || settings.at({"security", "auth", "selectedType"}).text == "oauth-personal") {
    run.allow("cloudcode-pa.googleapis.com oauth2.googleapis.com www.googleapis.com");
    // Its token lasts an hour, and the one that renews it goes in a request's body.
    if (exists(directory + "/oauth_creds.json"))
      run.credentials = "its login is copied inside, and commands can read it";
    for (const char* name : {"oauth_creds.json", "google_accounts.json"})
      run.copy(fmt::format("{}/{}", directory, name), fmt::format(".gemini/{}", name));
  }
  for (const char* name : {"GOOGLE_GEMINI_BASE_URL", "GOOGLE_CLOUD_PROJECT", "GEMINI_MODEL"}) {
    if (const std::string value = value_of(name); !value.empty()) run.set(name, value);
  }
  run.relocate(directory, ".gemini");
  run.write(".gemini/settings.json", trim(settings.bytes()).empty() ? "{}" : settings.bytes());
  for (const char* name :
       {"GEMINI.md", "trustedFolders.json", "agents", "commands", "extensions", "policies", "skills"})
    run.copy(fmt::format("{}/{}", directory, name), fmt::format(".gemini/{}", name));
  run.set("GEMINI_SANDBOX", "false");
  // It switches off git's system config, which is where a sandbox has the user's name.
  run.set("GIT_CONFIG_GLOBAL", std::string(wire::kGitConfigPath));
  run.set("NO_BROWSER", "true");
  run.pass_variables("GEMINI_ GOOGLE_CLOUD_ GOOGLE_GENAI_");
}

// A hook that times out lets the command run on the host, while a rule holds even under --yolo.
void contain_gemini(Setup& setup) {
  setup.register_server();
  if (setup.project()) {
    // Gemini CLI reads no rules from a project.
    setup.append(setup.place("", ".gemini/settings.json"), {"tools", "exclude"},
                 Node::of("run_shell_command"));
    setup.remarks.emplace_back(
        "until you have trusted this project in Gemini CLI, its commands run on the host");
    return;
  }
  setup.write(gemini_directory() + "/policies/ironctl.toml",
              R"(# Written by `ironctl setup gemini`. Run that with --remove to take it back.
[[rule]]
toolName = "run_shell_command"
decision = "deny"
priority = 999

[[rule]]
mcpName = "ironclaw"
toolName = "sandbox_exec"
decision = "allow"
priority = 900
)");
}

}  // namespace ironctl::agents
