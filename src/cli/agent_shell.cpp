// ironctl agent-shell: what the script of `ironctl setup` runs in place of an agent's shell. Such scripts
// outlast an upgrade, so its arguments stay as they are.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "agents/catalog.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/foreground.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "cli/subcommands.hpp"
#include "policy/saved_hosts.hpp"
#include "policy/settings.hpp"
#include "state/estop.hpp"

namespace ironctl::cli {
namespace {

// Where the user started the agent. A model chooses the directory of each command, and must not choose the
// workspace with it.
HostPath agents_directory() {
  const auto entry = [](pid_t process, const char* name) {
    return fmt::format("/proc/{}/{}", process, name);
  };
  // Such a shell was started for this one command, in its directory.
  const auto runs_one_line = [&](pid_t process) {
    const std::vector<std::string> words = split(read_file(entry(process, "cmdline")), '\0');
    return !words.empty() && words[0].ends_with("sh") && std::ranges::count(words, "-c") > 0;
  };
  pid_t process = ::getppid();
  while (process > 1 && runs_one_line(process)) {
    const std::string status = read_file(entry(process, "status"));
    process = static_cast<pid_t>(std::stol(status.substr(status.find("\nPPid:") + 6)));
  }
  return HostPath(read_link(AT_FDCWD, entry(process, "cwd")));
}

Policy agents_policy(const Arguments& arguments) {
  PolicyRequest request = policy_request_from(arguments);
  if (arguments.has("--any-project"))
    request.defaults = {{"workspace", project_around(agents_directory()), "the agent's project"}};
  return resolve_policy(request, Locations::from_environment());
}

int print_status(const Policy& policy) {
  print(
      is_estop_set(Locations::from_environment().state)
          ? "ironctl: stopped, so no command runs\n"
          : printable(fmt::format("ironctl: commands run in gVisor, in {}, with the network {}",
                                  policy.workspace.name(), network_name(with_saved_hosts(policy).network))) +
                "\n");
  return 0;
}

// Claude Code reads it to start the next command there.
void save_directory(const std::string& file, const Policy& policy, const std::string& report) {
  if (!report.starts_with('/') || !HostPath(report.substr(0, report.find('\n'))).is_within(policy.workspace))
    return;
  write_all(open_at(AT_FDCWD, file, O_WRONLY | O_CREAT | O_EXCL).get(),
            report.substr(0, report.find('\n')) + "\n", file);
}

int run_agent_shell(const Arguments& arguments) {
  std::vector<std::string> words = arguments.rest;
  agents::ClaudeLine line;
  const bool wants_status = words == std::vector<std::string>{"--status"};
  if (arguments.value("AGENT") == "claude" && !wants_status) {
    if (words.size() != 1)
      throw Error(
          "the command did not run, as Claude Code has handed it over in an unknown form. Upgrade ironctl");
    line = agents::ClaudeLine::read(words[0], environment_variable("CLAUDE_PROJECT_DIR").has_value());
    if (line.is_users) replace_process({"/bin/sh", "-c", line.command});
    words = {"-c", line.command};
  }
  SandboxFactory factory(agents_policy(arguments), Locations::from_environment());
  const Policy& policy = factory.policy();
  if (wants_status) return print_status(policy);
  const Image image = factory.open_image(policy.image);
  Command command{.cwd = callers_directory()};
  ForegroundOptions options;
  if (!line.directory_file.empty()) {
    command.report_file = "/dev/shm/.ironctl-cwd-" + random_hex(8);
    words[1] += " && pwd -P >| " + command.report_file;
    options.on_result = [&](const Result& result) {
      save_directory(line.directory_file, policy, result.report);
    };
  }
  // A login shell would read the image's profile, and reset PATH.
  std::erase(words, "-l");
  words.insert(words.begin(), policy.shell.empty() ? "sh" : policy.shell);
  command.argv = std::move(words);
  return run_under_policy(factory, image, std::move(command), options);
}

}  // namespace

Subcommand agent_shell_command() {
  return {.name = "agent-shell",
          .options = with_policy_options({{.name = "AGENT", .required = true}, any_project_option()}),
          .run = run_agent_shell,
          .takes_rest = true};
}

}  // namespace ironctl::cli
