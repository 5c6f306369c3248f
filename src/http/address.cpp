#include "http/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <linux/filter.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include <array>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl::http {
namespace {

using AddressInfo = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// Null unless the host is numeric.
AddressInfo look_up(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) found = nullptr;
  return {found, ::freeaddrinfo};
}

}  // namespace

Authority Authority::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool has_port = colon != std::string_view::npos && !text.ends_with(']');
  std::string_view host = has_port ? text.substr(0, colon) : text;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {to_lower(host), std::string(has_port ? text.substr(colon + 1) : "")};
}

bool is_loopback_host(const std::string& host) {
  in_addr four{};
  in6_addr six{};
  if (::inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  if (::inet_pton(AF_INET6, host.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  return host == "localhost";
}

Address Address::parse(std::string_view text) {
  auto [host, port] = Authority::parse(text);
  if (host.empty() || host == "localhost") host = "127.0.0.1";
  const std::optional<uint64_t> number = to_integer(port);
  if (!number || *number > UINT16_MAX || !look_up(host, 0)) {
    throw Error(
        fmt::format("{} is no address to listen on. Write :PORT for loopback, or IP:PORT, as in "
                    "0.0.0.0:9000 or [::1]:9000",
                    quote(text)));
  }
  return {host, static_cast<uint16_t>(*number)};
}

Address Address::of_listener(const Fd& listener) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  check(::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size), "name a socket");
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(),
                port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), static_cast<uint16_t>(to_integer(port.data()).value_or(0))};
}

std::string Address::text() const {
  return contains(host, ":") ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

Fd Address::listen() const {
  const AddressInfo info = look_up(host, port);
  Fd socket(
      check(::socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "listen on", text()));
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (::bind(socket.get(), info->ai_addr, info->ai_addrlen) < 0 || ::listen(socket.get(), 1024) < 0)
    throw Error(
        fmt::format("{}. Choose another address for --http", os_error(errno, "listen on", text()).what()));
  return socket;
}

std::string source_of(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  ::getpeername(socket, reinterpret_cast<sockaddr*>(&address), &size);
  const auto& four = reinterpret_cast<const sockaddr_in&>(address).sin_addr;
  const auto& six = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
  if (address.ss_family == AF_INET) return {reinterpret_cast<const char*>(&four), sizeof four};
  return {reinterpret_cast<const char*>(&six), IN6_IS_ADDR_V4MAPPED(&six) ? sizeof six : sizeof six / 2};
}

void ignore_new_connections(const Fd& listener) {
  constexpr uint32_t kFlagsOffset = 13;
  std::array<sock_filter, 4> drop_syn{{BPF_STMT(BPF_LD | BPF_B | BPF_ABS, kFlagsOffset),
                                       BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN, 0, 1),
                                       BPF_STMT(BPF_RET | BPF_K, 0), BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)}};
  const sock_fprog program{drop_syn.size(), drop_syn.data()};
  // Where this is refused, only a connection made in the very moment of closing is lost.
  ::setsockopt(listener.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

}  // namespace ironctl::http
