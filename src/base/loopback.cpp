#include "base/loopback.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/error.hpp"

namespace ironctl {
namespace {

constexpr int kSocket = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

sockaddr_in address_of(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

sockaddr_in6 address6_of(uint16_t port) {
  return {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
}

Fd with_option(Fd socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.get(), level, option, &on, sizeof on);
  return socket;
}

template <typename Address>
Fd try_connect(int family, const Address& address) {
  Fd socket = with_option(Fd(::socket(family, kSocket, 0)), IPPROTO_TCP, TCP_NODELAY);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
      errno != EINPROGRESS)
    return {};
  // Only a listener whose queue is full keeps it waiting, for a retry after one second.
  pollfd connected{socket.get(), POLLOUT, 0};
  int failure = 0;
  socklen_t size = sizeof failure;
  if (::poll(&connected, 1, 1200) != 1 ||
      ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &failure, &size) < 0 || failure != 0)
    return {};
  return socket;
}

}  // namespace

Fd listen_on_loopback(uint16_t port) {
  Fd socket =
      with_option(Fd(check(::socket(AF_INET, kSocket, 0), "create a socket")), SOL_SOCKET, SO_REUSEADDR);
  const sockaddr_in address = address_of(port);
  const std::string name = "127.0.0.1:" + std::to_string(port);
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "listen on", name);
  check(::listen(socket.get(), 1024), "listen on", name);
  return socket;
}

Fd listen_on_loopback6(uint16_t port) {
  Fd socket = with_option(Fd(::socket(AF_INET6, kSocket, 0)), SOL_SOCKET, SO_REUSEADDR);
  const sockaddr_in6 address = address6_of(port);
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 ||
      ::listen(socket.get(), 1024) < 0)
    return {};
  return socket;
}

uint16_t port_of(const Fd& listener) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  check(::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size),
        "read a listener's port");
  return ntohs(address.sin_port);
}

Fd accept_connection(const Fd& listener) {
  return with_option(Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)), IPPROTO_TCP, TCP_NODELAY);
}

Fd connect_to_loopback(uint16_t port) {
  Fd socket = try_connect(AF_INET, address_of(port));
  return socket ? std::move(socket) : try_connect(AF_INET6, address6_of(port));
}

void reset_on_close(const Fd& socket) {
  const linger at_once{1, 0};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace ironctl
