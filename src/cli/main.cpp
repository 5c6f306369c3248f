#include <fmt/core.h>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "session/supervisor_main.hpp"
#include "session/sweep.hpp"

namespace ironctl::cli {
namespace {

int run_version(const Arguments& arguments) {
  print(arguments.has("--json") ? fmt::format("{{\"name\":\"ironctl\",\"version\":\"{}\"}}\n", version())
                                : fmt::format("ironctl {}\n", version()));
  return 0;
}

int run_image(const Arguments& arguments) {
  std::vector<std::string> argv{bundled_file("ironctl-image"), "image"};
  argv.insert(argv.end(), arguments.rest.begin(), arguments.rest.end());
  replace_process(argv);
}

void sweep() {
  try {
    sweep_leftovers(Locations::from_environment().state);
  } catch (const Error& error) {
    // A command that needs the directory will say what is wrong with it.
    log(LogLevel::kDebug, "leftovers were not swept", error);
  }
}

}  // namespace
}  // namespace ironctl::cli

int main(int argc, char** argv) {
  using namespace ironctl::cli;
  if (argv[0] == ironctl::kSupervisorName) return run_main(ironctl::run_supervisor);
  sweep();
  const std::vector<Subcommand> subcommands{
      run_command(),
      setup_command(),
      agent_shell_command(),
      exec_command(),
      mcp_serve_command(),
      mcp_install_command(),
      mcp_uninstall_command(),
      {.name = "image",
       .summary = "Manage images: import, pull, build, commit, export, ls, rm, prune",
       .run = run_image,
       .passes_on = true},
      policy_show_command(),
      allow_command(),
      spec_command(),
      start_command(),
      stop_command(),
      rm_command(),
      ps_command(),
      stats_command(),
      logs_command(),
      cp_command(),
      diff_command(),
      apply_command(),
      quarantine_ls_command(),
      quarantine_restore_command(),
      quarantine_rm_command(),
      sync_command(),
      checkpoints_command(),
      undo_command(),
      prune_command(),
      estop_command(),
      scan_command(),
      doctor_command(),
      {"version", "Print the version", {{"--json", "", "Print JSON"}}, run_version},
      {"--version", "", {}, run_version},
  };
  return run_command_line(subcommands, {argv + 1, argv + argc});
}
