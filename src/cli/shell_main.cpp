// ironctl-sh: a stand-in for $SHELL. Its arguments go, unread, to a shell in a sandbox.

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/signals.hpp"
#include "base/spawn.hpp"
#include "base/text.hpp"
#include "cli/command_line.hpp"
#include "cli/foreground.hpp"
#include "policy/resolve.hpp"
#include "session/audit.hpp"

namespace ironctl::cli {
namespace {

// The name under which this program is a standby.
constexpr std::string_view kStandbyName = "ironctl-standby";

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
  Policy policy = resolve_policy(request, locations);
  if (policy.workspace.empty()) {
    throw Error(
        "the command was not run, because no workspace is pinned. Set IRONCTL_WORKSPACE to the project's "
        "directory before "
        "starting the agent, or \"workspace\" in the policy file");
  }
  if (!is_within(current_dir(), policy.workspace)) {
    throw Error(fmt::format(
        "the command was not run, because the current directory {} is outside the workspace. Go into {}, or "
        "change IRONCTL_WORKSPACE",
        quote(current_dir()), quote(policy.workspace)));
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

int run_after_booting(const Policy& policy, const Locations& locations, std::vector<std::string> words) {
  SandboxFactory factory(policy, locations);
  const Image image = factory.open_image(policy.image);
  words.insert(words.begin(), agents_shell(image));
  return run_in_fresh_sandbox(factory, image, {.argv = std::move(words)}, {});
}

// The standby's stdin ends when this process does.
void leave_standby(const StandbyKey& key) {
  try {
    const Pipe presence = make_pipe();
    const Fd null = open_at(AT_FDCWD, "/dev/null", O_WRONLY);
    const std::vector<std::string> argv{std::string(kStandbyName), key.policy, key.setting};
    spawn({.program = own_program(),
           .argv = argv,
           .environment = own_environment(),
           .stdio = {presence.read.get(), null.get(), null.get()},
           .new_session = true});
    std::ignore = ::dup(presence.write.get());
  } catch (const Error&) {
    // The next command boots for itself, as this one did.
    return;
  }
}

int run_shell(const std::vector<std::string>& words) {
  const Locations locations = Locations::from_environment();
  sweep_leftovers(locations.state);
  const Policy policy = shell_policy(locations);
  if (standby_time().count() == 0 || policy.is_copy_mode())
    return run_after_booting(policy, locations, words);
  const StandbyKey key = StandbyKey::for_caller(policy);
  if (const auto code = run_in_standby(locations.state, key, {.argv = words})) return *code;
  const int code = run_after_booting(policy, locations, words);
  leave_standby(key);
  return code;
}

int run_standby(const StandbyKey& key) {
  // A pipe that the agent waits on must not stay open here.
  ::syscall(SYS_close_range, 3, ~0U, 0);
  // Under cgroup v2 it can give limits only once it is alone in its cgroup.
  read_to_end(STDIN_FILENO, "from ironctl-sh");
  const SignalReader signals{SIGTERM, SIGINT};
  const Locations locations = Locations::from_environment();
  const Policy policy = shell_policy(locations);
  check(::chdir("/"), "leave the current directory");
  // The policy file may have changed while the command ran.
  if (StandbyKey::for_caller(policy).policy == key.policy)
    serve_as_standby(policy, locations, key, standby_time(), signals.fd());
  return 0;
}

}  // namespace
}  // namespace ironctl::cli

int main(int argc, char** argv) {
  using namespace ironctl::cli;
  return run_main([&] {
    return argc == 3 && argv[0] == kStandbyName ? run_standby({argv[1], argv[2]})
                                                : run_shell({argv + 1, argv + argc});
  });
}
