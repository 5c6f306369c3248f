// OpenAI's Codex.

#include <fmt/core.h>

#include "agents/preparation.hpp"
#include "agents/setup.hpp"
#include "base/text.hpp"
#include "clients/catalog.hpp"
#include "egress/inspection.hpp"

namespace ironctl::agents {
namespace {

std::string codex_directory() {
  return clients::path_from("CODEX_HOME", "~/.codex");
}

// Nothing unless it is a JWT that says.
std::optional<time_t> expiry_of_jwt(const std::string& token) {
  std::vector<std::string> parts = split(token, '.');
  if (parts.size() != 3) return std::nullopt;
  std::ranges::replace(parts[1], '-', '+');
  std::ranges::replace(parts[1], '_', '/');
  try {
    return to_integer(clients::kJson.read(from_base64(parts[1]))["exp"].text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void use_codex_login(Preparation& run, const Node& tokens, const std::string& base_url) {
  const Preparation::Hosts hosts = run.allow_model(base_url, "chatgpt.com");
  const auto stand_in = [&] {
    const std::string token = run.keep_outside(tokens["access_token"].text, hosts,
                                               codex_directory() + "/auth.json", {"tokens", "access_token"});
    // Codex reads the account and the plan from it, and never checks its signature.
    const std::string& identity = tokens["id_token"].text;
    return Node::map(
        {{"tokens", Node::map({{"id_token", Node::of(identity.substr(0, identity.rfind('.')) + ".removed")},
                               {"access_token", Node::of(token)},
                               {"refresh_token", Node::of(std::string(Preparation::kNoRefresh))},
                               {"account_id", tokens["account_id"]}})},
         {"last_refresh", Node::of("2100-01-01T00:00:00Z")}});
  };
  run.use_login(".codex/auth.json", expiry_of_jwt(tokens["access_token"].text), stand_in, "auth.openai.com");
}

}  // namespace

void prepare_codex(Preparation& run) {
  const std::string directory = codex_directory();
  const clients::Document config = run.settings(directory + "/config.toml", "codex");
  const Node auth = run.settings(directory + "/auth.json").at({});
  // Each, as a profile or a flag can choose any of them.
  for (const Node& provider : config.at({"model_providers"}).items) {
    const Preparation::Hosts hosts = run.allow_model(provider["base_url"].text, "");
    run.keep_outside(provider["experimental_bearer_token"].text, hosts);
    if (!provider["env_key"].is_null()) run.keep_variable_outside(provider["env_key"].text, hosts);
    for (const Node& header : provider["env_http_headers"].items)
      run.keep_variable_outside(header.text, hosts);
    for (const Node& header : provider["http_headers"].items) {
      if (carries_credentials(header.key))
        run.keep_outside(header.text.substr(header.text.rfind(' ') + 1), hosts);
    }
  }
  const Node& provider = config.at({"model_providers", config.at({"model_provider"}).text});
  if (provider.is_null() || provider["requires_openai_auth"].text == "true") {
    const std::string base_url = provider.is_null()
                                     ? variable_or("OPENAI_BASE_URL", config.at({"openai_base_url"}).text)
                                     : provider["base_url"].text;
    const Preparation::Hosts hosts = run.allow_model(base_url, "api.openai.com");
    run.keep_variable_outside("CODEX_API_KEY", hosts);
    run.keep_variable_outside("OPENAI_API_KEY", hosts);
    // Only `codex exec` reads a key from a variable.
    std::string key = run.keep_outside(auth["OPENAI_API_KEY"].text, hosts);
    for (const char* name : {"CODEX_API_KEY", "OPENAI_API_KEY"})
      key = key.empty() && auth["tokens"].is_null() ? run.variable(name) : key;
    key.empty() ? use_codex_login(run, auth["tokens"], base_url)
                : run.write(".codex/auth.json", on_one_line(Node::map({{"OPENAI_API_KEY", Node::of(key)}})));
  }
  run.relocate(directory, ".codex");
  run.write(".codex/config.toml", config.bytes());
  for (const char* name : {"AGENTS.md", "hooks.json", "agents", "prompts", "rules", "skills"})
    run.copy(fmt::format("{}/{}", directory, name), fmt::format(".codex/{}", name));
  run.pass_variables("OPENAI_");
  // The second holds over a project's `ironctl setup`.
  for (const char* setting : {"sandbox_mode=\"danger-full-access\"", "features.shell_tool=true",
                              "check_for_update_on_startup=false", "cli_auth_credentials_store=\"file\"",
                              "analytics.enabled=false"})
    run.arguments.insert(run.arguments.end(), {"-c", setting});
}

// A hook of Codex's that is missing or not yet trusted lets the command run on the host.
void contain_codex(Setup& setup) {
  const std::string file = setup.place(codex_directory() + "/config.toml", ".codex/config.toml");
  setup.set(file, {"features", "shell_tool"}, Node::literal("false"));
  setup.register_server();
  if (setup.project())
    setup.remarks.emplace_back("until you have trusted this project in Codex, its commands run on the host");
}

}  // namespace ironctl::agents
