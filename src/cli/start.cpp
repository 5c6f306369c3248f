#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "session/launcher.hpp"

namespace ironctl::cli {
namespace {

// With no policy flags, a stopped session gets those that it had. Its copy decides the workspace.
Arguments resumed_arguments(Arguments arguments, const SessionRecord& old, bool has_copy) {
  if (arguments.given.empty()) {
    arguments.given = old.flags;
    if (!old.directory.empty())
      check(::chdir(old.directory.c_str()), "return to the session's directory", old.directory);
    if (old.transient) arguments.given["--image"] = {old.image};
  }
  for (const auto& [flag, values] : old.flags) {
    const bool implied = has_copy && flag.starts_with("--workspace");
    if (!arguments.has(flag) && !implied)
      remark(fmt::format("the flags given replace the session's earlier ones, so it now has no {}", flag));
  }
  for (const std::string& variable : arguments.values("--env")) {
    if (!contains(variable, "=") && !environment_variable(variable.c_str()))
      remark(fmt::format("{} is not set here, and so not in the session either", variable));
  }
  if (has_copy) {
    arguments.given.insert({{"--workspace", {old.workspace}}, {"--workspace-mode", {"copy"}}});
  }
  return arguments;
}

void check_copy_fits(const SessionRecord& old, SessionRecord& now, const std::string& name) {
  const auto is_new = [&](const std::string& pattern) {
    return std::find(old.deny_paths.begin(), old.deny_paths.end(), pattern) == old.deny_paths.end();
  };
  if (now.workspace != old.workspace || std::any_of(now.deny_paths.begin(), now.deny_paths.end(), is_new)) {
    throw Error(
        fmt::format("the session {0} has a copy of {1}, and can go on only in copy mode there, with no new "
                    "deny path. Choose another name, or `ironctl apply {0}` and `ironctl rm {0}` first",
                    name, old.workspace));
  }
  now.deny_paths = old.deny_paths;
  now.policy_files.insert(now.policy_files.end(), old.policy_files.begin(), old.policy_files.end());
}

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
  SessionRecord record = SessionRecord::for_policy(policy, policy.image);
  if (old && dir.has_copy()) check_copy_fits(*old, record, dir.name());
  record.flags = arguments.given;
  record.directory = current_dir();
  // Values of variables are never written to disk, so a later start takes them from its environment.
  if (arguments.has("--env")) {
    for (std::string& variable : record.flags["--env"]) variable = variable_name(variable);
  }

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
