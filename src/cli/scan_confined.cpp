#include "cli/scan_confined.hpp"

#include "base/files.hpp"
#include "base/locations.hpp"
#include "scan/sources/helpers.hpp"

namespace ironctl::cli {
namespace {

// A program from npm needs the rest of its package.
std::string files_of_program(const std::string& program) {
  constexpr std::string_view kPackages = "/node_modules/";
  const size_t packages = program.find(kPackages);
  return packages == std::string::npos ? program
                                       : program.substr(0, program.find('/', packages + kPackages.size()));
}

}  // namespace

ProgramOutput run_confined(const scan::ConfinedRun& run) {
  const std::string program = real_path(run.program);
  std::vector<std::string> argv{own_program(),      "exec",
                                "--policy",         "/dev/null",
                                "--image",          "host",
                                "--workspace",      run.folder,
                                "--workspace-mode", "ro",
                                "--network",        "deny",
                                "--memory",         "4g",
                                "--tmp-size",       "1g",
                                "--cpus",           "2",
                                "--pids",           "1024",
                                "--timeout",        std::to_string(scan::kHelperTimeout.count())};
  if (!is_within(program, run.folder) && !is_within(program, "/usr"))
    argv.insert(argv.end(), {"--mount", files_of_program(program)});
  // A command would start in the caller's directory, if that is inside the workspace.
  argv.insert(argv.end(),
              {"--", "sh", "-c", "cd \"$1\" && shift || exit\n" + run.script, program, run.folder});
  argv.insert(argv.end(), run.arguments.begin(), run.arguments.end());
  return run_program({.argv = argv, .timeout = 2 * scan::kHelperTimeout});
}

}  // namespace ironctl::cli
