// GitHub's Copilot CLI. Its setup is with the editors', since VS Code reads the same hooks.

#include <fmt/core.h>

#include "agents/preparation.hpp"
#include "agents/setup.hpp"
#include "base/text.hpp"
#include "clients/catalog.hpp"

namespace ironctl::agents {

void prepare_copilot(Preparation& run) {
  const std::string directory = clients::path_from("COPILOT_HOME", "~/.copilot");
  clients::Document config = run.settings(directory + "/config.json");
  if (const std::string provider = variable_or("COPILOT_PROVIDER_BASE_URL"); !provider.empty()) {
    const Preparation::Hosts hosts = run.allow_model(provider, "");
    for (const char* name : {"COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"})
      run.keep_variable_outside(name, hosts);
  } else {
    const Preparation::Hosts hosts = run.allow("*.githubcopilot.com api.github.com");
    std::string token =
        variable_or("COPILOT_GITHUB_TOKEN", variable_or("GH_TOKEN", variable_or("GITHUB_TOKEN")));
    for (const char* key : {"copilotTokens", "copilot_tokens"}) {
      if (token.empty() && !config.at({key}).items.empty()) token = config.at({key}).items[0].text;
    }
    if (run.keep_variable_outside("COPILOT_GITHUB_TOKEN", hosts, token)) {
      // Its key is in place.
    } else if (exists(clients::config_home() + "/gh/hosts.yml")) {
      run.keep_output_outside("COPILOT_GITHUB_TOKEN", hosts, {"gh", "auth", "token"});
    } else {
      run.allow("github.com");
    }
  }
  for (const char* key : {"copilotTokens", "copilot_tokens"}) config.remove({key});
  run.relocate(directory, ".copilot");
  for (const auto& [name, bytes] :
       {std::pair{".copilot/config.json", config.bytes()},
        {".copilot/mcp-config.json", run.settings(directory + "/mcp-config.json", "copilot").bytes()}}) {
    if (!trim(bytes).empty()) run.write(name, bytes);
  }
  for (const char* name : {"settings.json", "copilot-instructions.md", "agents", "hooks", "skills"})
    run.copy(fmt::format("{}/{}", directory, name), fmt::format(".copilot/{}", name));
  run.set("COPILOT_AUTO_UPDATE", "false");
  run.pass_variables("COPILOT_");
}

}  // namespace ironctl::agents
