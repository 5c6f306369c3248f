// ironctl-sh: a stand-in for $SHELL. Its arguments go, unread, to a shell in a sandbox.

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "cli/command_line.hpp"
#include "cli/foreground.hpp"
#include "policy/resolve.hpp"
#include "session/standby.hpp"
#include "session/supervisor_main.hpp"
#include "session/sweep.hpp"

namespace ironctl::cli {
namespace {

// A relative one would depend on the current directory, which the model often chooses.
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
  if (const auto shared = environment_variable("IRONCTL_SHARED"))
    request.flags.push_back({"shared",
                             *shared == "1"   ? "true"
                             : *shared == "0" ? "false"
                                              : *shared,
                             "IRONCTL_SHARED"});
  if (const auto idle = environment_variable("IRONCTL_SHARED_IDLE"))
    request.flags.push_back({"shared_idle", *idle, "IRONCTL_SHARED_IDLE"});
  Policy policy = resolve_policy(request, locations);
  if (policy.workspace.empty()) {
    throw Error(
        "the command was not run, because no workspace is pinned. Set IRONCTL_WORKSPACE to the project's "
        "directory before starting the agent, or \"workspace\" in the policy file");
  }
  if (!HostPath(current_dir()).is_within(policy.workspace)) {
    throw Error(fmt::format(
        "the command was not run, because the current directory {} is outside the workspace. Go into {}, or "
        "change IRONCTL_WORKSPACE",
        quote(current_dir()), quote(policy.workspace.str())));
  }
  return policy;
}

std::chrono::seconds standby_time() {
  try {
    return std::chrono::seconds(
        parse_integer(environment_variable("IRONCTL_STANDBY").value_or("300"), 0, 86400));
  } catch (const Error& error) {
    throw error.within("IRONCTL_STANDBY");
  }
}

// The shell that agents write for: bash, if the image has it.
const std::string& agents_shell(const Image& image) {
  if (image.shell.empty())
    throw Error(
        fmt::format("the image {} has no shell. Choose another in the policy file", quote(image.name)));
  return image.bash.empty() ? image.shell : image.bash;
}

int run_shell(std::vector<std::string> words) {
  const Locations locations = Locations::from_environment();
  sweep_leftovers(locations.state);
  SandboxFactory factory(shell_policy(locations), locations);
  const Policy& policy = factory.policy();
  const Image image = factory.open_image(policy.image);
  words.insert(words.begin(), agents_shell(image));
  if (policy.shared || standby_time().count() == 0 || policy.is_copy_mode())
    return run_under_policy(factory, image, {.argv = std::move(words)}, {});

  const SupervisorKey key = SupervisorKey::for_standby(policy);
  bool found_none = false;
  const int code =
      run_under_policy(factory, image, {.argv = std::move(words)}, {}, [&](const Watcher& watcher) {
        auto standby = connect_to_standby(locations.state, key, watcher);
        found_none = !standby;
        return standby;
      });
  // Afterwards, so that the command has the CPU to itself.
  if (found_none) launch_standby(factory, key, standby_time());
  return code;
}

}  // namespace
}  // namespace ironctl::cli

int main(int argc, char** argv) {
  using namespace ironctl;
  if (argv[0] == kSupervisorName) return cli::run_main(run_supervisor);
  return cli::run_main([&] { return cli::run_shell({argv + 1, argv + argc}); });
}
