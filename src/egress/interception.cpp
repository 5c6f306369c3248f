#include "egress/interception.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/spawn.hpp"
#include "wire/channel.hpp"
#include "wire/codec.hpp"

namespace ironctl::interception {
namespace {

// One byte, with room for three descriptors.
struct Parcel {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(3 * sizeof(int))> room{};
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = room.data(), .msg_controllen = room.size()};
};

}  // namespace

void send_sockets(const Fd& control, const std::array<int, 3>& sockets) {
  Parcel parcel;
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof sockets), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), sockets.data(), sizeof sockets);
  check(TEMP_FAILURE_RETRY(::sendmsg(control.get(), &parcel.message, MSG_NOSIGNAL)), "reach ironctl-tls");
}

std::optional<Sockets> receive_sockets(const Fd& control) {
  Parcel parcel;
  if (TEMP_FAILURE_RETRY(::recvmsg(control.get(), &parcel.message, MSG_CMSG_CLOEXEC)) <= 0)
    return std::nullopt;
  // Fewer arrive at the limit on open files, and that connection then fails.
  std::array<int, 3> numbers{-1, -1, -1};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message))
    std::memcpy(numbers.data(), CMSG_DATA(header), std::min(header->cmsg_len - CMSG_LEN(0), sizeof numbers));
  return Sockets{Fd(numbers[0]), Fd(numbers[1]), Fd(numbers[2])};
}

}  // namespace ironctl::interception

namespace ironctl {

Interceptor::Interceptor(const interception::Orders& orders) {
  auto [ours, theirs] = make_socket_pair();
  control_ = std::move(ours);
  const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  const std::vector<std::string> argv{bundled_file("ironctl-tls")};
  // In a session of its own, so that Ctrl-C at the terminal reaches only the command.
  process_ = spawn({.program = argv[0],
                    .argv = argv,
                    .environment = own_environment(),
                    .stdio = {theirs.get(), null.get(), STDERR_FILENO},
                    .new_session = true});
  theirs.reset();
  try {
    wire::send_message(control_, wire::encode(orders));
  } catch (const Error&) {
    // It has failed to start, which await_readiness() then says.
  }
}

Interceptor::~Interceptor() {
  kill();
  TEMP_FAILURE_RETRY(::waitpid(process_, nullptr, 0));
}

void Interceptor::kill() const {
  // With a secret's command, if that is running.
  ::kill(-process_, SIGKILL);
}

interception::Readiness Interceptor::await_readiness() {
  interception::Readiness readiness;
  try {
    readiness = wire::decode<interception::Readiness>(wire::receive_message(control_));
  } catch (const Error&) {
    throw Error("ironctl-tls, which holds the secrets, did not start. Build or install ironctl again");
  }
  if (!readiness.failure.empty()) throw Error(readiness.failure);
  return readiness;
}

Closing Interceptor::carry(const Fd& client, const Fd& server, const interception::Handover& handover,
                           const std::function<void(const Traffic&)>& report) const {
  auto [channel, theirs] = make_socket_pair();
  try {
    interception::send_sockets(control_, {client.get(), server.get(), theirs.get()});
    theirs.reset();
    wire::send_message(channel, wire::encode(handover));
    for (;;) {
      const auto news = wire::decode<interception::Report>(wire::receive_message(channel));
      report({.refused = news.refused, .notes = news.notes});
      if (news.closing) return *news.closing;
      wire::send_message(channel, "");
    }
  } catch (const Error&) {
    report(
        {.notes = {
             "the connection to " + handover.target.text() +
             " failed, as ironctl-tls, which holds the secrets, has ended. A new sandbox gets a new one"}});
    return Closing::kReset;
  }
}

}  // namespace ironctl
