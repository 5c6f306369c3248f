// The commands that end things: stop, rm and estop.

#include <fmt/core.h>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "session/stopping.hpp"
#include "state/estop.hpp"
#include "state/session_dir.hpp"

namespace ironctl::cli {
namespace {

int run_stop(const Arguments& arguments) {
  for (const std::string& name : arguments.values("NAME")) {
    for (const std::string& note : stop_sandbox(Locations::from_environment().state, name)) remark(note);
  }
  return 0;
}

void refuse_to_drop_changes(const SessionDir& dir) {
  bool history = false;
  if (const size_t count = dir.changes(&history).size(); count > 0) {
    throw Error(
        fmt::format("the session {0} has unapplied changes to {1} files. See `ironctl diff {0}`, then "
                    "`ironctl apply {0}`, or drop them with --force",
                    dir.name(), count));
  }
  if (history) throw Error(fmt::format("{}; or drop them with --force", dir.how_to_fetch()));
}

int run_rm(const Arguments& arguments) {
  const std::string state = Locations::from_environment().state;
  for (const std::string& name : arguments.values("NAME")) {
    const SessionDir dir = SessionDir::existing(state, name);
    // Before it is stopped, so that a refusal changes nothing, and again after.
    if (!arguments.has("--force") && dir.is_running()) refuse_to_drop_changes(dir);
    for (const std::string& note : stop_sandbox(state, name)) remark(note);
    const Fd lock = dir.try_lock();
    if (!lock) throw Error(fmt::format("the session {} has just been started again. Stop it first", name));
    if (!arguments.has("--force")) refuse_to_drop_changes(dir);
    dir.remove();
  }
  return 0;
}

int run_estop(const Arguments& arguments) {
  const std::string state = Locations::from_environment().state;
  if (arguments.has("--clear")) {
    clear_estop(state);
    print("The emergency stop is off.\n");
  } else {
    print(fmt::format("Sandboxes ended: {}. Nothing will run until `ironctl estop --clear`.\n",
                      emergency_stop(state)));
  }
  return 0;
}

}  // namespace

Subcommand stop_command() {
  return {"stop",
          "End a sandbox, and keep its logs and changes",
          {{"NAME", "", "Sessions or sandboxes", true, true}},
          run_stop};
}

Subcommand rm_command() {
  return {"rm",
          "Stop a session and remove it",
          {{"NAME", "", "Sessions", true, true}, {"--force", "", "Drop unapplied changes"}},
          run_rm};
}

Subcommand estop_command() {
  return {"estop",
          "End every sandbox, and refuse new commands",
          {{"--clear", "", "Allow commands again"}},
          run_estop};
}

}  // namespace ironctl::cli
