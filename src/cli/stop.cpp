// The commands that end things: stop, rm, prune and estop.

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "copy/prune.hpp"
#include "session/saved_root.hpp"
#include "session/stopping.hpp"
#include "state/estop.hpp"
#include "state/session_dir.hpp"

namespace ironctl::cli {
namespace {

int run_stop(const Arguments& arguments) {
  const std::string state = Locations::from_environment().state;
  for (const std::string& name : arguments.values("NAME")) {
    for (const SessionDir& dir : SessionDir::all(state)) {
      if (dir.name() != name || arguments.has("--force")) continue;
      if (const auto failure = save_root_before_stop(state, dir))
        throw Error(*failure + ". It is still running. To stop it all the same, add --force");
    }
    for (const std::string& note : stop_sandbox(state, name)) remark(note);
  }
  return 0;
}

void refuse_to_drop_changes(const SessionDir& dir) {
  const UnappliedWork work = dir.unapplied_work();
  if (work.files > 0 && !work.declined) {
    throw Error(
        fmt::format("the session {0} has unapplied changes to {1} files. See `ironctl diff {0}`, then "
                    "`ironctl apply {0}`, or drop them with --force",
                    dir.name(), work.files));
  }
  if (!work.commits.empty())
    throw Error(fmt::format("{}; or drop them with --force", dir.how_to_fetch(work.commits)));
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

int run_prune(const Arguments& /*arguments*/) {
  const std::string state = Locations::from_environment().state;
  const auto used = [&] {
    return bytes_below(AT_FDCWD, StateDir(state).sessions()) +
           bytes_below(AT_FDCWD, StateDir(state).checkpoints());
  };
  const uint64_t before = used();
  for (const SessionDir& dir : SessionDir::all(state)) {
    if (const std::string line = dir.prune(); !line.empty()) print(printable(line) + "\n");
  }
  for (const std::string& line : prune_stores(state)) print(printable(line) + "\n");
  const uint64_t after = used();
  print(fmt::format("Freed {}. Sessions and checkpoints now take {}.\n",
                    describe_size(before - std::min(before, after)), describe_size(after)));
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
          {{"NAME", "", "Sessions or sandboxes", true, true}, {"--force", "", "Do not save a writable root"}},
          run_stop};
}

Subcommand rm_command() {
  return {"rm",
          "Stop a session and remove it",
          {{"NAME", "", "Sessions", true, true}, {"--force", "", "Drop unapplied changes"}},
          run_rm};
}

Subcommand prune_command() {
  return {"prune", "Free the space of old copies and checkpoints, keeping unapplied work", {}, run_prune};
}

Subcommand estop_command() {
  return {"estop",
          "End every sandbox, and refuse new commands",
          {{"--clear", "", "Allow commands again"}},
          run_estop};
}

}  // namespace ironctl::cli
