#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/files.hpp"
#include "wire/messages.hpp"

// A client and a supervisor speak as host and guest do, one command to a connection. The supervisor opens
// with kReport. The client sends kStart, and may send kSignal, kResize and kCancel. kExit ends it.
namespace ironctl::session_protocol {

constexpr uint32_t kCommand = 1;

struct Greeting {
  uint32_t protocol = wire::kProtocol;
  uint64_t max_output = 0;

  void visit(auto& field) { field(protocol, max_output); }
};

struct Request {
  std::string script;
  std::vector<std::string> argv;
  uint64_t timeout_ms = 0;  // 0 for the policy's
  std::string folder;
  wire::TerminalSize terminal;
  std::string terminal_type;
  bool merge_output = false;

  void visit(auto& field) {
    field(script, argv, timeout_ms, folder, terminal.rows, terminal.columns, terminal_type, merge_output);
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
  bool hurried = false;

  void visit(auto& field) {
    field(refusal, exit_code, outcome, duration_ms, image, containment, notes, hurried);
  }
};

// By way of the open folder, as a socket's path has at most 107 bytes.
inline sockaddr_un address_in(const Fd& folder) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (path_of(folder) + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

}  // namespace ironctl::session_protocol
