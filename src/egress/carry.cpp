#include "egress/carry.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/loopback.hpp"

namespace ironctl {
namespace {

// Of silence, once one end has finished.
constexpr std::chrono::minutes kHalfClosedTime{5};

struct SocketSide : Side {
  int fd = -1;
  bool shut = false;
  bool write_failed = false;
  bool was_reset = false;

  void watch(Poller& poller) {
    if (!out.empty()) poller.on_writable(fd, [] {});
    if (!in_ended && !was_reset && in.size() < kLimit) poller.on_readable(fd, [this] { read(); });
  }

  void read() {
    const std::span<char> room = in.reserve(kLimit / 2);
    const ssize_t count = ::read(fd, room.data(), room.size());
    if (count > 0) return in.commit(count);
    if (count < 0 && errno == EAGAIN) return;
    // A write may have taken the error first.
    (count < 0 || write_failed ? was_reset : in_ended) = true;
  }

  // Returns whether that made room.
  bool write() {
    const size_t before = out.size();
    if (before > 0) {
      const ssize_t count = ::send(fd, out.view().data(), before, MSG_NOSIGNAL);
      if (count < 0 && errno == EAGAIN) return false;
      write_failed = write_failed || count < 0;
      was_reset = was_reset || (write_failed && in_ended);
      out.consume(count < 0 ? before : count);
    }
    if (out.empty() && out_ended && !std::exchange(shut, true)) ::shutdown(fd, SHUT_WR);
    return out.size() < before;
  }
};

// Returns false once the filter has failed.
bool run_filter(const Filter& filter, Side& client, Side& server) {
  try {
    filter(client, server);
    return true;
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a connection through the proxy is reset", error);
    return false;
  }
}

}  // namespace

void pass_on(Side& from, Side& to) {
  if (to.out.empty()) std::swap(from.in, to.out);
  if (from.is_exhausted()) to.out_ended = true;
}

void pass_both_ways(Side& client, Side& server) {
  pass_on(client, server);
  pass_on(server, client);
}

Closing carry(const Fd& client_socket, const Fd& server_socket, std::string_view first, const Filter& filter,
              const Watcher& watcher) {
  set_nonblocking(client_socket);
  set_nonblocking(server_socket);
  SocketSide client;
  SocketSide server;
  client.fd = client_socket.get();
  server.fd = server_socket.get();
  client.in.append(first);
  auto last_event = Clock::now();
  for (bool sound = true, abandoned = false;;) {
    for (bool moved = true; moved;) {
      sound = sound && run_filter(filter, client, server);
      moved = client.write();
      moved = server.write() || moved;
    }
    if (client.shut && server.shut && client.in_ended) return Closing::kClean;
    if (abandoned || client.write_failed || client.was_reset) break;
    if ((!sound || server.was_reset) && client.out.empty()) break;

    Poller poller;
    // Until we have shut our half, only a close of the whole socket shows as a hang-up.
    if (!client.shut) poller.on_hangup(client.fd, [&] { abandoned = true; });
    client.watch(poller);
    server.watch(poller);
    if (client.in_ended || client.shut) poller.at(last_event + kHalfClosedTime, [&] { abandoned = true; });
    if (watcher) watcher(poller);
    const size_t waiting = client.in.size() + server.in.size();
    const bool was_ended = client.in_ended;
    poller.wait();
    if (abandoned) client.in_ended = was_ended;
    if (client.in.size() + server.in.size() != waiting || waiting > 0) last_event = Clock::now();
  }
  // A client that had finished has sent all that it meant to, and the server may still be reading that.
  if (!server.shut) reset_on_close(server_socket);
  return Closing::kReset;
}

}  // namespace ironctl
