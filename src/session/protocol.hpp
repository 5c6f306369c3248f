#pragma once

#include "sandbox/command.hpp"
#include "sandbox/result.hpp"

// A client and a supervisor speak as host and guest do, one command to a connection. The supervisor opens
// with kReport. The client sends kStart, and may send kSignal, kResize and kCancel. kExit ends it.
// A supervisor that may have to wait for a boot sends kPong first.
namespace ironctl::session_protocol {

// A session outlasts an upgrade of ironctl, so this changes only if it must.
constexpr uint32_t kVersion = 1;
constexpr uint32_t kCommand = 1;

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

  void visit(auto& field) {
    field(script, argv, timeout_ms, directory, terminal.rows, terminal.columns, terminal_type, merge_output);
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

  void visit(auto& field) {
    field(refusal, exit_code, outcome, duration_ms, image, containment, notes, interrupted);
  }
};

// The socket is in the supervisor's directory.
Fd listen_in(const Fd& directory);
// Empty if nobody listens there.
Fd connect_in(const std::string& directory);

// The supervisor's side.
void send_greeting(wire::Link& link, const Policy& policy);
// The command of a kStart, with its streams joined to the link.
Command accept_command(wire::Link& link, const wire::Frame& start, const Policy& policy);
void send_refusal(wire::Link& link, const std::string& reason);
void send_result(wire::Link& link, const Result& result);

}  // namespace ironctl::session_protocol
