#include "sandbox/command.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <climits>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "sandbox/environment.hpp"

namespace ironctl {
namespace {

GuestPath starting_directory(const Policy& policy, const HostPath& callers) {
  if (policy.workspace.empty()) return GuestPath("/tmp");
  return same_in_guest(callers.is_within(policy.workspace) ? callers : policy.workspace);
}

}  // namespace

HostPath callers_directory() {
  std::array<char, PATH_MAX> path{};
  return ::getcwd(path.data(), path.size()) == nullptr || path[0] != '/' ? HostPath() : HostPath(path.data());
}

void validate_script(std::string_view script) {
  if (trim(script).empty()) throw Error("the command is empty. Give one to run, such as `echo hi`");
  if (script.find('\0') != std::string::npos) {
    throw Error("the command contains a NUL byte, which no program can be given. Pass binary data on stdin");
  }
  if (script.size() > kMaxScript) {
    throw Error(fmt::format(
        "the command has {} bytes, and the limit is {}. Pass long text on stdin, to `sh` if it is a script",
        script.size(), kMaxScript));
  }
}

void validate_command(const Command& command, const Image& image) {
  validate_script(command.argv.empty() ? command.script : command.argv[0]);
  if (command.argv.empty() && image.shell.empty() && command.shell.empty()) {
    throw Error(
        fmt::format("the image {} has no shell (/bin/sh), so it cannot run a command string. Run a program "
                    "directly: ironctl exec --image {} -- PROGRAM ARG...",
                    quote(image.name), image.name));
  }
}

std::string shell_for(const Policy& policy, const Image& image) {
  return policy.shell == "bash" && image.bash.empty() && image.name != policy.image ? "" : policy.shell;
}

wire::Start start_message(const Command& command, const SandboxPlan& plan,
                          const std::map<std::string, std::string>& network_variables) {
  const Policy& policy = plan.policy;
  const bool script = command.argv.empty();
  const std::string shell = command.shell.empty() ? shell_for(policy, plan.image) : command.shell;
  const Caller& caller = caller_for(plan, command.caller);
  wire::Start start{
      .program = !script         ? command.argv[0]
                 : shell.empty() ? plan.image.shell
                                 : shell,
      .argv = script ? std::vector<std::string>{shell.empty() ? "sh" : shell, "-c", "--", command.script}
                     : command.argv,
      .environment = plan.lifetime == Lifetime::kBuild
                         ? environment_of_step(plan, command.variables, network_variables)
                         : environment_of(plan, caller, network_variables),
      .directory = absolute_path(command.cwd, starting_directory(policy, command.directory).str()),
      .merge_output = command.out && !command.err,
      .terminal = command.terminal,
      .report_file = command.report_file,
      .umask = policy.follows_caller() ? caller.umask : kUsualUmask,
  };
  if (!command.terminal_type.empty() && !policy.env.contains("TERM"))
    start.environment.push_back("TERM=" + command.terminal_type);
  return start;
}

void connect_streams(wire::Link& link, uint32_t id, Command& command, Capture& out, Capture& err) {
  if (auto* pipe = std::get_if<Fd>(&command.input)) {
    link.export_stream(wire::stdin_of(id), std::move(*pipe));
  } else {
    link.export_bytes(wire::stdin_of(id), std::get<std::string>(command.input));
  }
  const auto receive = [&](uint32_t stream, Fd& pipe, Capture& capture) {
    if (pipe) return link.import_stream(stream, std::move(pipe));
    link.import_stream(stream, [&capture](std::string_view bytes) { capture.append(bytes); });
  };
  receive(wire::stdout_of(id), command.out, out);
  receive(wire::stderr_of(id), command.err, err);
}

}  // namespace ironctl
