#include "egress/proxy_connection.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "egress/http_request.hpp"
#include "egress/sockets.hpp"
#include "wire/messages.hpp"

namespace ironctl {
namespace {

using namespace std::string_view_literals;

constexpr int kPatienceMs = 60'000;
constexpr size_t kMostRecorded = 100;

std::string read_up_to(const Fd& socket, size_t most) {
  if (!is_readable(socket.get(), kPatienceMs)) throw os_error(ETIMEDOUT, "read a request");
  std::string bytes(most, '\0');
  bytes.resize(read_some(socket.get(), bytes, "a connection"));
  if (bytes.empty()) throw os_error(ECONNRESET, "read a connection");
  return bytes;
}

std::string read_exactly(const Fd& socket, size_t count) {
  std::string bytes;
  while (bytes.size() < count) bytes += read_up_to(socket, count - bytes.size());
  return bytes;
}

unsigned read_byte(const Fd& socket) {
  return static_cast<unsigned char>(read_exactly(socket, 1)[0]);
}

bool names_loopback(const Endpoint& target) {
  return target.address ? is_loopback(*target.address)
                        : target.host == "localhost" || target.host.ends_with(".localhost");
}

std::string flags_for(const Endpoint& target) {
  const bool by_name = !target.address && names_loopback(target);
  return "--allow-host " + target.text() +
         (by_name ? fmt::format(" --allow-host 127.0.0.1:{}", target.port) : "");
}

class Connection {
 public:
  Connection(ProxyContext& context, const Fd& client) : context_(context), client_(client) {}

  void serve() {
    const std::string first = read_exactly(client_, 1);
    first == "\5" ? serve_socks() : serve_http(first);
  }

 private:
  void reply(std::string_view bytes) const { write_all(client_.get(), bytes, "to the sandbox"); }

  void serve_http(const std::string& first) {
    ProxyRequest request;
    std::string_view status = "400 Bad Request";
    try {
      for (std::string bytes = first; !request.read_head(bytes);) bytes = read_up_to(client_, 16 * kKiB);
      status = "502 Bad Gateway";
      open(request.target(), request.is_tunnel());
    } catch (const Error& error) {
      const std::string text = fmt::format("ironctl: {}\n", error.what());
      return reply(fmt::format(
          "HTTP/1.1 {}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
          refused_ ? "403 Forbidden" : status, text.size(), text));
    }
    if (!request.is_tunnel()) {
      const std::string head = request.head_for(upstream_);
      return carry(client_, server_, head + request.body_from(""),
                   [&](std::string_view bytes) { return request.body_from(bytes); });
    }
    reply("HTTP/1.1 200 Connection established\r\n\r\n");
    carry(client_, server_, request.take_unread());
  }

  // RFC 1928: no authentication, and CONNECT only.
  void serve_socks() {
    const auto finish = [this](char code) { reply(fmt::format("\5{}{}", code, "\0\1\0\0\0\0\0\0"sv)); };
    if (!contains(read_exactly(client_, read_byte(client_)), "\0"sv)) return reply("\5\xff");
    reply("\5\0"sv);
    const std::string head = read_exactly(client_, 4);
    const char kind = head[3];
    if (kind != 1 && kind != 3 && kind != 4) return finish(8);
    std::string host = read_exactly(client_, kind == 1 ? 4 : kind == 4 ? 16 : read_byte(client_));
    if (kind != 3) {
      IpAddress address = IpAddress::from_v4(host.data());
      if (kind == 4) std::copy(host.begin(), host.end(), address.bytes.begin());
      host = address.text();
    }
    const unsigned high = read_byte(client_);
    const unsigned port = high << 8 | read_byte(client_);
    if (head[1] != 1 || port == 0) return finish(7);
    try {
      open(Endpoint::from_host(host, port), true);
    } catch (const Error& error) {
      log(LogLevel::kInfo, "a SOCKS connection was not opened", error);
      return finish(refused_ ? 2 : 4);
    }
    finish(0);
    carry(client_, server_, "");
  }

  void open(const Endpoint& target, bool tunnel) {
    const EgressRules& rules = context_.rules;
    // Clients send even localhost to a proxy, and mostly mean a server in the sandbox.
    if (names_loopback(target) && !rules.lists(target) && open_in_guest(target.port)) return;
    if (!rules.permits(target)) refuse(target, "is not allowed", flags_for(target));
    const bool direct = names_loopback(target) || (target.address && rules.lists(target));
    upstream_ = direct ? nullptr : context_.upstreams.choose(target, tunnel);
    try {
      upstream_ != nullptr ? open_upstream(target, tunnel) : open_direct(target);
    } catch (const Error& error) {
      throw refused_ ? error : error.within(target.text());
    }
    const std::lock_guard lock(context_.mutex);
    if (context_.traffic.reached.size() < kMostRecorded) context_.traffic.reached.insert(target.text());
  }

  bool open_in_guest(uint16_t port) {
    if (port == wire::kProxyPort) return false;
    auto [ours, theirs] = make_socket_pair();
    std::unique_lock lock(context_.mutex);
    context_.dials.emplace_back(port, std::move(theirs));
    lock.unlock();
    context_.dial_wanted.raise();
    std::array<char, 1> confirmation{};
    if (!is_readable(ours.get(), kPatienceMs) || ::recv(ours.get(), confirmation.data(), 1, 0) != 1)
      return false;
    server_ = std::move(ours);
    return true;
  }

  void open_direct(const Endpoint& target) {
    const std::vector<IpAddress> found = look_up(target);
    std::vector<IpAddress> usable = found;
    std::erase_if(usable, [&](const IpAddress& address) {
      return !context_.rules.permits_resolved(address, target.port);
    });
    if (usable.empty() && !found.empty()) {
      const Endpoint literal{found[0].text(), found[0], target.port};
      refuse(target, fmt::format("resolves to {}, which is not a public address", literal.host),
             "--allow-host " + literal.text());
    }
    server_ = connect_to(usable, target.port, client_);
  }

  void open_upstream(const Endpoint& target, bool tunnel) {
    server_ = connect_to(look_up(upstream_->endpoint), upstream_->endpoint.port, client_);
    if (!tunnel) return;
    const std::string credentials =
        upstream_->authorization.empty()
            ? ""
            : fmt::format("Proxy-Authorization: {}\r\n", upstream_->authorization);
    write_all(server_.get(),
              fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", target.text(), credentials),
              "to the upstream proxy");
    // A byte at a time, because what follows the head is the server's.
    std::string head;
    while (!head.ends_with("\r\n\r\n") && head.size() < 64 * kKiB) head += read_exactly(server_, 1);
    if (const unsigned status = response_status(head); status / 100 != 2)
      throw Error(fmt::format("the upstream proxy answered {}", status));
  }

  [[noreturn]] void refuse(const Endpoint& target, std::string_view reason, const std::string& flags) {
    refused_ = true;
    const std::lock_guard lock(context_.mutex);
    if (context_.traffic.refused.size() < kMostRecorded) context_.traffic.refused[target.text()] = flags;
    throw Error(fmt::format("{} {}. The operator can allow it with {}", target.text(), reason, flags));
  }

  ProxyContext& context_;
  const Fd& client_;
  Fd server_;
  const Upstream* upstream_ = nullptr;
  bool refused_ = false;
};

}  // namespace

void serve_proxy_connection(ProxyContext& context, const Fd& client) {
  try {
    Connection(context, client).serve();
  } catch (const std::exception& error) {
    // One of the two ends broke off, and closing tells the other.
    log(LogLevel::kDebug, "a connection through the proxy broke off", error);
  }
}

}  // namespace ironctl
