// ironctl-sh: a stand-in for $SHELL. Its arguments go, unread, to a shell in a sandbox.

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "cli/command_line.hpp"
#include "cli/foreground.hpp"
#include "policy/resolve.hpp"
#include "session/audit.hpp"

namespace ironctl::cli {
namespace {

// A relative one would depend on the current folder, which the model often chooses.
std::optional<std::string> absolute_variable(const char* name) {
  auto value = environment_variable(name);
  if (value && !value->starts_with('/') && !value->starts_with("~/"))
    throw Error(fmt::format("{} is {}. Make it an absolute path", name, quote(*value)));
  return value;
}

Policy shell_policy(const Locations& locations) {
  PolicyRequest request{
      .file = absolute_variable("IRONCTL_POLICY"), .fallback_profile = "agent", .distrust_current_dir = true};
  if (const auto profile = environment_variable("IRONCTL_PROFILE"))
    request.profile = {"profile", *profile, "IRONCTL_PROFILE"};
  if (const auto workspace = absolute_variable("IRONCTL_WORKSPACE"))
    request.flags.push_back({"workspace", *workspace, "IRONCTL_WORKSPACE"});
  Policy policy = resolve_policy(request, locations);
  if (policy.workspace.empty()) {
    throw Error(
        "the command was not run, because no workspace is pinned. Set IRONCTL_WORKSPACE to the project's "
        "folder before "
        "starting the agent, or \"workspace\" in the policy file");
  }
  if (!is_within(current_dir(), policy.workspace)) {
    throw Error(fmt::format(
        "the command was not run, because the current folder {} is outside the workspace. Go into {}, or "
        "change IRONCTL_WORKSPACE",
        quote(current_dir()), quote(policy.workspace)));
  }
  return policy;
}

int run_shell(const std::vector<std::string>& words) {
  const Locations locations = Locations::from_environment();
  sweep_leftovers(locations.state);
  SandboxFactory factory(shell_policy(locations), locations);
  const Image image = factory.open_image(factory.policy().image);
  if (image.shell.empty())
    throw Error(
        fmt::format("the image {} has no shell. Choose another in the policy file", quote(image.name)));
  // Agents write for bash.
  Command command{.argv = {image.bash.empty() ? image.shell : image.bash}};
  command.argv.insert(command.argv.end(), words.begin(), words.end());
  return run_in_fresh_sandbox(factory, image, std::move(command), {});
}

}  // namespace
}  // namespace ironctl::cli

int main(int argc, char** argv) {
  return ironctl::cli::run_main([&] { return ironctl::cli::run_shell({argv + 1, argv + argc}); });
}
