// opencode.

#include <fmt/core.h>

#include "agents/preparation.hpp"
#include "agents/setup.hpp"
#include "base/text.hpp"
#include "clients/catalog.hpp"

namespace ironctl::agents {
namespace {

struct ModelProvider {
  std::string_view name;
  const char* variable;
  std::string_view hosts;
};

constexpr std::array kModelProviders{
    ModelProvider{"anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com"},
    ModelProvider{"deepseek", "DEEPSEEK_API_KEY", "api.deepseek.com"},
    ModelProvider{"github-copilot", "", "*.githubcopilot.com"},
    ModelProvider{"google", "GOOGLE_GENERATIVE_AI_API_KEY", "generativelanguage.googleapis.com"},
    ModelProvider{"groq", "GROQ_API_KEY", "api.groq.com"},
    ModelProvider{"mistral", "MISTRAL_API_KEY", "api.mistral.ai"},
    ModelProvider{"openai", "OPENAI_API_KEY", "api.openai.com chatgpt.com"},
    ModelProvider{"opencode", "OPENCODE_API_KEY", "opencode.ai"},
    ModelProvider{"openrouter", "OPENROUTER_API_KEY", "openrouter.ai"},
    ModelProvider{"xai", "XAI_API_KEY", "api.x.ai"},
};

std::string opencode_file() {
  return clients::find_client("opencode").user_file().value_or("");
}

// The name in "{env:NAME}", or nothing.
std::string variable_in(const std::string& text) {
  return text.starts_with("{env:") && text.ends_with('}') ? text.substr(5, text.size() - 6) : "";
}

// What auth.json has for one provider, with a placeholder. Null for a login that has expired.
Node opencode_stand_in(Preparation& run, const Node& login, const Preparation::Hosts& hosts,
                       const std::string& file) {
  const auto kept = [&](const char* key) {
    return Node::of(run.keep_outside(login[key].text, hosts, file, {login.key, key}));
  };
  if (login["type"].text == "api") return Node::map({{"type", login["type"]}, {"key", kept("key")}});
  // Copilot's has no expiry, and its "refresh" is the token that is sent.
  const uint64_t expiry = to_integer(login["expires"].text).value_or(0) / 1000;
  if (login["type"].text != "oauth" || (expiry != 0 && expiry < static_cast<uint64_t>(std::time(nullptr))))
    return {};
  Node stand_in =
      Node::map({{"type", login["type"]},
                 {"access", kept("access")},
                 {"refresh", expiry == 0 ? kept("refresh") : Node::of(std::string(Preparation::kNoRefresh))},
                 {"expires", Node::literal(expiry == 0 ? "0" : "4102444800000")}});
  if (!login["accountId"].is_null()) stand_in.add("accountId", login["accountId"]);
  return stand_in;
}

}  // namespace

void prepare_opencode(Preparation& run) {
  const std::string file = opencode_file();
  const std::string auth_file = clients::path_from("XDG_DATA_HOME", "~/.local/share") + "/opencode/auth.json";
  const clients::Document config = run.settings(file, "opencode");
  const Node auth = run.settings(auth_file).at({});
  std::map<std::string, ModelProvider> used;
  for (const Node* listed : {&config.at({"provider"}), &auth}) {
    for (const Node& item : listed->items) used[item.key] = {item.key, "", ""};
  }
  for (const ModelProvider& known : kModelProviders) {
    // Its own has models that need no key.
    if (used.contains(std::string(known.name)) || environment_variable(known.variable) ||
        known.name == "opencode")
      used[std::string(known.name)] = known;
  }
  Node stand_ins{.kind = Node::Kind::kMap};
  for (const auto& [name, provider] : used) {
    const Node& options = config.at({"provider", name, "options"});
    std::string base_url = options["baseURL"].text;
    if (const std::string variable = variable_in(base_url); !variable.empty())
      run.set(variable, base_url = variable_or(variable));
    const Preparation::Hosts hosts = run.allow_model(base_url, provider.hosts);
    if (hosts.empty())
      run.remarks.push_back(
          fmt::format("the host of the provider {} is not known. Give it a baseURL in {}", name, file));
    const std::string variable = variable_in(options["apiKey"].text);
    if (const std::string& key = options["apiKey"].text; key.starts_with("{file:") && key.ends_with('}')) {
      const std::string path = typed_path(key.substr(6, key.size() - 7), absolute_path("..", file));
      run.replace(key, run.keep_outside(std::string(trim(read_file(path))), hosts));
    } else if (variable.empty()) {
      run.keep_outside(key, hosts);
    }
    if (!variable.empty() || *provider.variable != '\0')
      run.keep_variable_outside(variable.empty() ? provider.variable : variable, hosts);
    if (auth[name].is_null()) continue;
    if (Node stand_in = opencode_stand_in(run, auth[name], hosts, auth_file); !stand_in.is_null()) {
      stand_ins.add(name, std::move(stand_in));
    } else {
      run.remarks.push_back(
          fmt::format("your login to {} has expired. Use it once outside to renew it", name));
    }
  }
  const std::string directory = absolute_path("..", file);
  run.relocate(directory, ".config/opencode");
  if (!trim(config.bytes()).empty()) run.write(".config/opencode/" + HostPath(file).name(), config.bytes());
  if (!stand_ins.items.empty()) run.write(".local/share/opencode/auth.json", on_one_line(stand_ins));
  for (const char* name :
       {"AGENTS.md", "tui.json", "agent", "agents", "command", "commands", "plugins", "skills", "themes"})
    run.copy(fmt::format("{}/{}", directory, name), fmt::format(".config/opencode/{}", name));
  run.set("OPENCODE_DISABLE_AUTOUPDATE", "1");
  run.pass_variables("OPENCODE_DISABLE_ OPENCODE_EXPERIMENTAL");
  if (run.variable("OPENCODE_DISABLE_MODELS_FETCH").empty()) run.allow("models.dev");
}

void contain_opencode(Setup& setup) {
  const std::string file =
      clients::settings_path(clients::find_client("opencode"), setup.project()).value_or("");
  setup.set(file, {"shell"}, Node::of(setup.write_shell(absolute_path("..", opencode_file()))));
  const auto is_open = [&](const KeyPath& path) {
    return setup.current(file, path).is_null() || setup.current(file, path).is_map();
  };
  // A single word there is the user's rule for everything, and a list of patterns would take its place.
  setup.denies_paths =
      is_open({"permission"}) && is_open({"permission", "read"}) && is_open({"permission", "edit"});
  // Or its edit tool could give it another shell.
  for (const char* pattern : {"*opencode.json*", "*.opencode/*", "*ironctl-shell*"}) {
    if (setup.denies_paths) setup.set(file, {"permission", "edit", pattern}, Node::of("deny"));
  }
  for (const std::string& pattern :
       setup.denies_paths ? setup.policy().deny_paths : std::vector<std::string>()) {
    // It compares a path from the project's root, or an absolute one, and its "*" takes slashes too.
    const HostPath& workspace = setup.policy().workspace;
    std::string tail = !workspace.empty() && is_within(pattern, workspace.str())
                           ? pattern.substr(workspace.str().size())
                           : pattern;
    for (size_t at = 0; (at = tail.find("**/")) != std::string::npos;) tail.replace(at, 3, "*");
    tail.erase(0, tail.find_first_not_of("/*"));
    for (const char* tool : {"read", "edit"}) {
      for (const char* below : {"", "/*"})
        setup.set(file, {"permission", tool, fmt::format("*{}{}", tail, below)}, Node::of("deny"));
    }
  }
  if (setup.denies_paths && !setup.policy().deny_paths.empty())
    setup.remarks.emplace_back("opencode's grep tool can still show lines of a denied file");
}

}  // namespace ironctl::agents
