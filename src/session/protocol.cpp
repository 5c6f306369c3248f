#include "session/protocol.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"

namespace ironctl::session_protocol {
namespace {

// By way of the open directory, as a socket's path has at most 107 bytes.
sockaddr_un address_in(const Fd& directory) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (path_of(directory) + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Fd make_socket() {
  return Fd(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
}

}  // namespace

Fd listen_in(const Fd& directory) {
  Fd socket = make_socket();
  const sockaddr_un address = address_in(directory);
  ::unlink(address.sun_path);
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "create the supervisor's socket");
  check(::chmod(address.sun_path, 0600), "protect the supervisor's socket");
  check(::listen(socket.get(), 512), "listen on the supervisor's socket");
  return socket;
}

Fd connect_in(const std::string& directory) {
  Fd socket = make_socket();
  const Fd opened = open_if_exists(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
  if (!opened) return {};
  const sockaddr_un address = address_in(opened);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) return {};
  return socket;
}

bool has_socket(const std::string& directory) {
  return exists(directory + "/socket");
}

Command accept_command(wire::Link& link, const wire::Frame& frame,
                       std::optional<std::chrono::milliseconds> timeout) {
  const auto request = wire::decode<Request>(frame.payload);
  const std::chrono::milliseconds asked(request.timeout_ms);
  Command command{request.script,   request.argv,         timeout, HostPath(request.directory),
                  request.terminal, request.terminal_type};
  command.shell = request.shell;
  command.cwd = request.cwd;
  command.caller = request.caller;
  command.client = request.client;
  command.report_file = request.report_file;
  if (command.timeout && asked > *command.timeout)
    throw Error("--timeout is longer than the session's own. Shorten it, or leave it out");
  if (asked.count() > 0) command.timeout = asked;
  Pipe in = make_pipe();
  Pipe out = make_bulk_pipe();
  Pipe err = make_pipe();
  command.input = std::move(in.read);
  command.out = std::move(out.write);
  if (!request.merge_output) command.err = std::move(err.write);
  link.import_stream(wire::stdin_of(kCommand), std::move(in.write));
  link.export_stream(wire::stdout_of(kCommand), std::move(out.read));
  link.export_stream(wire::stderr_of(kCommand), std::move(err.read));
  return command;
}

void send_refusal(wire::Link& link, const std::string& reason) {
  link.send(kReply, kCommand, wire::encode(Reply{.refusal = reason}));
}

void send_result(wire::Link& link, const Result& result) {
  if (result.changes.checkpoint != 0) link.send(kChanges, kCommand, wire::encode(result.changes));
  link.send(
      kReply, kCommand,
      wire::encode(Reply{"", static_cast<uint32_t>(result.exit_code), static_cast<uint32_t>(result.outcome),
                         static_cast<uint64_t>(result.duration.count()), result.image, result.containment,
                         result.notes, result.interrupted, result.report}));
}

}  // namespace ironctl::session_protocol
