#pragma once

#include "sandbox/command.hpp"
#include "sandbox/result.hpp"

// What a client and a supervisor say over a wire::Link, one command to a connection:
//
//   client                  supervisor
//   kClaim            ->
//                     <-    kMatch or kMismatch, unless it has no fingerprint
//                     <-    kGreeting, once it has a sandbox; it hangs up if it has none
//   kRequest          ->    and the command's streams both ways
//   kSignal, kResize,
//   kCancel           ->
//                     <-    kSignalled, for each signal
//                     <-    kStopped, when a command with a terminal is stopped
//                     <-    kBusy, for each kBusyInterval that it spends on a checkpoint
//                     <-    kChanges, if the command changed the workspace
//                     <-    kReply
//
// A session outlasts an upgrade of ironctl. So the numbers stay, new fields go at the end of a message, and
// each side ignores a frame that it does not know.
namespace ironctl::session_protocol {

constexpr uint32_t kVersion = 1;
constexpr uint32_t kCommand = 1;

constexpr wire::Type kRequest{6};
constexpr wire::Type kSignal{7};
constexpr wire::Type kResize{8};
constexpr wire::Type kCancel{9};
constexpr wire::Type kGreeting{12};
constexpr wire::Type kSignalled{13};
constexpr wire::Type kReply{17};
constexpr wire::Type kClaim{32};
constexpr wire::Type kMatch{33};
constexpr wire::Type kMismatch{34};
constexpr wire::Type kBusy{35};
constexpr wire::Type kChanges{36};  // a WorkspaceChanges
constexpr wire::Type kStopped{37};

constexpr std::chrono::seconds kBusyInterval{1};

struct Claim {
  // Of the client's SupervisorKey. Empty if the user has asked for this session by its name.
  std::string fingerprint;
  bool only_asking = false;  // it wants no sandbox

  // The Image::identity() that a boot of its own would have. Empty if any will do.
  std::string image;

  void visit(auto& field) { field(fingerprint, only_asking, image); }
};

// A standby's is empty.
struct Match {
  std::string sandbox;  // differs for each boot
  bool unused = false;  // no command has run there yet
  // For whoever has not used this sandbox before, such as what was lost with the one before it.
  std::vector<std::string> first_notes;
  std::vector<std::string> notes;

  void visit(auto& field) { field(sandbox, unused, first_notes, notes); }
};

struct Greeting {
  uint32_t protocol = kVersion;
  uint64_t max_output = 0;

  void visit(auto& field) { field(protocol, max_output); }
};

struct Request {
  std::string script;
  std::vector<std::string> argv;
  uint64_t timeout_ms = 0;  // 0 for the policy's
  std::string directory;
  wire::TerminalSize terminal;
  std::string terminal_type;
  bool merge_output = false;
  // Absent from an older client's, which ends before them.
  std::string shell;
  std::string cwd;
  std::string report_file;
  std::optional<Caller> caller;
  std::string client;

  void visit(auto& field) {
    field(script, argv, timeout_ms, directory, terminal.rows, terminal.columns, terminal_type, merge_output);
    if (field.has_more()) field(shell, cwd, report_file);
    if (field.has_more()) field(caller);
    if (field.has_more()) field(client);
  }
};

struct Reply {
  std::string refusal;  // if set, the command did not run
  uint32_t exit_code = 0;
  uint32_t outcome = 0;
  uint64_t duration_ms = 0;
  std::string image;
  std::string containment;
  std::vector<std::string> notes;
  bool interrupted = false;
  std::string report;  // absent from an older supervisor's

  void visit(auto& field) {
    field(refusal, exit_code, outcome, duration_ms, image, containment, notes, interrupted);
    if (field.has_more()) field(report);
  }
};

// The socket is in the supervisor's directory.
Fd listen_in(const Fd& directory);
bool has_socket(const std::string& directory);
// Empty if nobody listens there.
Fd connect_in(const std::string& directory);

// The supervisor's side.
// The command of a kRequest, with its streams joined to the link.
Command accept_command(wire::Link& link, const wire::Frame& frame,
                       std::optional<std::chrono::milliseconds> timeout);
void send_refusal(wire::Link& link, const std::string& reason);
void send_result(wire::Link& link, const Result& result);

}  // namespace ironctl::session_protocol
