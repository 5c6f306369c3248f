#include "egress/sockets.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/error.hpp"
#include "base/poller.hpp"

namespace ironctl {
namespace {

constexpr std::chrono::seconds kConnectTime{20};
// Before the next address is tried as well, so that a dead IPv6 route costs little.
constexpr std::chrono::milliseconds kHeadStart{250};

// Empty, with errno set, if it fails at once.
Fd begin_connect(const IpAddress& address, uint16_t port) {
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&v4.sin_addr, &address.bytes[12], 4);
  std::memcpy(&v6.sin6_addr, address.bytes.data(), 16);
  Fd socket(::socket(address.is_v4() ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return {};
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const int result = address.is_v4() ? ::connect(socket.get(), reinterpret_cast<sockaddr*>(&v4), sizeof v4)
                                     : ::connect(socket.get(), reinterpret_cast<sockaddr*>(&v6), sizeof v6);
  return result == 0 || errno == EINPROGRESS ? std::move(socket) : Fd();
}

}  // namespace

std::vector<IpAddress> look_up(const Endpoint& endpoint) {
  if (endpoint.address) return {*endpoint.address};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int failure = ::getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &found); failure != 0) {
    throw Error(fmt::format("cannot resolve the name: {}", ::gai_strerror(failure)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, ::freeaddrinfo);
  std::vector<IpAddress> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    if (entry->ai_family == AF_INET)
      addresses.push_back(
          IpAddress::from_v4(&reinterpret_cast<const sockaddr_in*>(entry->ai_addr)->sin_addr));
    if (entry->ai_family == AF_INET6)
      std::memcpy(addresses.emplace_back().bytes.data(),
                  &reinterpret_cast<const sockaddr_in6*>(entry->ai_addr)->sin6_addr, 16);
  }
  return addresses;
}

Fd connect_to(const std::vector<IpAddress>& addresses, uint16_t port, const Fd& client) {
  const auto deadline = Clock::now() + kConnectTime;
  std::vector<Fd> attempts;
  int failure = EHOSTUNREACH;
  for (size_t next = 0; next < addresses.size() || !attempts.empty();) {
    if (next < addresses.size()) {
      Fd attempt = begin_connect(addresses[next++], port);
      if (!attempt) {
        failure = errno;
        continue;
      }
      attempts.push_back(std::move(attempt));
    }
    Fd connected;
    Poller poller;
    for (Fd& attempt : attempts) {
      poller.on_writable(attempt.get(), [&, socket = &attempt] {
        socklen_t size = sizeof failure;
        ::getsockopt(socket->get(), SOL_SOCKET, SO_ERROR, &failure, &size);
        if (failure == 0 && !connected) connected = std::move(*socket);
        socket->reset();
      });
    }
    poller.on_hangup(client.get(), [] { throw os_error(ECANCELED, "connect"); });
    poller.at(deadline, [] { throw os_error(ETIMEDOUT, "connect"); });
    if (next < addresses.size()) poller.at(Clock::now() + kHeadStart, [] {});
    poller.wait();
    if (connected) return connected;
    std::erase_if(attempts, [](const Fd& attempt) { return !attempt; });
  }
  throw os_error(failure, "connect");
}

std::string read_some_promptly(const Fd& socket, size_t most, const Fd& client) {
  if (!is_readable(socket.get())) {
    Poller poller;
    poller.on_hangup(client.get(), [] { throw os_error(ECANCELED, "read a connection"); });
    poller.wake_on(socket.get());
    poller.at(Clock::now() + std::chrono::minutes(1), [] { throw os_error(ETIMEDOUT, "read a connection"); });
    poller.wait();
  }
  std::string bytes(most, '\0');
  bytes.resize(read_some(socket.get(), bytes, "a connection"));
  if (bytes.empty()) throw os_error(ECONNRESET, "read a connection");
  return bytes;
}

std::string read_promptly(const Fd& socket, size_t count, const Fd& client) {
  std::string bytes;
  while (bytes.size() < count) bytes += read_some_promptly(socket, count - bytes.size(), client);
  return bytes;
}

}  // namespace ironctl
