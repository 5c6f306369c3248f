#include <fmt/core.h>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/resume.hpp"
#include "cli/subcommands.hpp"
#include "session/launcher.hpp"

namespace ironctl::cli {
namespace {

int run_start(const Arguments& given) {
  const Locations locations = Locations::from_environment();
  const SessionDir dir(locations.state, given.values("--name").at(0));
  Arguments arguments = given;
  arguments.given.erase("--name");
  if (arguments.has("--shared"))
    throw Error(
        "a session is used by its name, and a shared sandbox starts by itself. Leave out --shared, or use "
        "`ironctl exec --shared`");
  const auto taken = [&] {
    return Error(fmt::format(
        "the name {0} is taken by a running session. Use it with `ironctl exec --session {0}`, or stop it",
        dir.name()));
  };
  if (dir.is_running()) throw taken();
  std::optional<SessionRecord> old;
  if (dir.has_record() || dir.has_copy())
    arguments = resumed_arguments(arguments, old.emplace(dir.record()), dir.has_copy());
  const Policy policy = policy_from(arguments);
  const SessionRecord record = record_for_start(policy, arguments, dir, old);

  Fd lock = dir.try_lock();
  if (!lock) throw taken();
  SandboxFactory factory(policy, locations);
  SupervisorHandle(factory, policy, {.session = dir.name(), .record = record}, std::move(lock)).await_ready();
  print(dir.name() + "\n");
  return 0;
}

}  // namespace

Subcommand start_command() {
  return {"start", "Start a sandbox that lasts, or take a stopped one up again",
          with_policy_options({{"--name", "NAME", "The session's name", false, true}}), run_start};
}

}  // namespace ironctl::cli
