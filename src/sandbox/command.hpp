#pragma once

#include <chrono>
#include <optional>
#include <variant>

#include "sandbox/capture.hpp"
#include "sandbox/plan.hpp"
#include "wire/link.hpp"

namespace ironctl {

// The longest argument that Linux, and so gVisor, passes to a program.
constexpr size_t kMaxScript = 128 * kKiB - 1;

struct Command {
  // For `sh -c`. If it is empty, `argv` is run instead.
  std::string script;
  std::vector<std::string> argv;
  std::optional<std::chrono::milliseconds> timeout;
  // The caller's, which it starts in if that is inside the workspace.
  HostPath directory;
  wire::TerminalSize terminal;
  std::string terminal_type;
  // The bytes of stdin, or a pipe that yields them.
  std::variant<std::string, Fd> input;
  // Pipes to stream to. With no `out`, the result holds the output; with no `err`, both go to `out`.
  Fd out;
  Fd err;
  // For the script. Empty for that of the sandbox's policy.
  std::string shell;
  // Where it starts, in the sandbox, from where it would otherwise.
  std::string cwd;
  // A file that the command may write a line to. The init removes it, and the result has that line.
  std::string report_file;
  // Who sent it, if that is another process.
  std::optional<Caller> caller;
  // Only in a build, where they are all that the image has.
  std::map<std::string, std::string> variables;
  // The server's client that asked for it, for the audit log.
  std::string client;
};

// The current directory, or nothing if that has been removed.
HostPath callers_directory();

// Each throws for a command that cannot be run, before a sandbox is spent on it.
void validate_script(std::string_view script);
void validate_command(const Command& command, const Image& image);

// The policy's, unless that is bash and a call has named another image, which lacks it.
std::string shell_for(const Policy& policy, const Image& image);

wire::Start start_message(const Command& command, const SandboxPlan& plan,
                          const std::map<std::string, std::string>& network_variables = {});

// Takes the command's pipes. The captures must outlive the streams.
void connect_streams(wire::Link& link, uint32_t id, Command& command, Capture& out, Capture& err);

}  // namespace ironctl
