#include "egress/proxy_connection.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/loopback.hpp"
#include "base/text.hpp"
#include "egress/conversation.hpp"
#include "egress/sockets.hpp"
#include "wire/network.hpp"

namespace ironctl {
namespace {

// Nothing listens on that port of the sandbox's own loopback.
constexpr int kClosedInGuest = -61080;

std::string flags_for(const Endpoint& target) {
  return "--allow-host " + target.text();
}

class Connection {
 public:
  explicit Connection(GuestClient& guest) : guest_(guest) {}

  Closing serve_proxy() {
    const std::string first = read_promptly(client_, 1, client_);
    return first == "\5" ? serve_socks() : serve_http(first);
  }

  Closing serve_direct(const Endpoint& target) {
    try {
      // Most proxies refuse to open a tunnel to this port.
      open(target, target.port != 80);
    } catch (const Refusal&) {
      return Closing::kReset;
    } catch (const Error& error) {
      // The program sees only a reset, as its connection to the init has already succeeded.
      if (error.code() != ECANCELED)
        context_.record({.notes = {fmt::format("the connection to {}", error.what())}});
      return Closing::kReset;
    }
    return relay({.target = target, .is_http = upstream_.has_value(), .upstream = upstream_});
  }

 private:
  void reply(std::string_view bytes) const { write_all(client_.get(), bytes, "to the sandbox"); }

  // It reads on to the request's end, as a close with bytes unread would be a reset.
  Closing answer_with(unsigned status, const Error& error) {
    const std::string response = proxy_response(status, error.what());
    const auto [nowhere, other_end] = make_socket_pair();
    return guest_.carry(nowhere, "", [&](Side& client, Side& server) {
      if (!std::exchange(client.out_ended, true)) client.out.append(response);
      server.out_ended = true;
      client.in.consume(client.in.size());
    });
  }

  Closing serve_http(std::string sent) {
    std::optional<HttpHead> head;
    Endpoint target;
    wire::ByteQueue unread;
    unread.append(sent);
    unsigned status = 400;
    try {
      for (HttpReader reader(HttpReader::Kind::kRequest); !(head = reader.read_head(unread));) {
        const std::string more = read_some_promptly(client_, 16 * kKiB, client_);
        unread.append(more);
        sent += more;
      }
      target = head->proxy_target();
      status = 502;
      open(target, head->method == "CONNECT");
    } catch (const Refusal& refusal) {
      return answer_with(403, refusal);
    } catch (const Error& error) {
      // Any answer would tell a script that waits for its server that the server is up.
      return error.code() == kClosedInGuest ? Closing::kReset : answer_with(status, error);
    }
    if (head->method != "CONNECT")
      return relay(
          {.target = target, .first = sent, .is_http = true, .one_request = true, .upstream = upstream_});
    reply("HTTP/1.1 200 Connection established\r\n\r\n");
    return relay({.target = target, .first = std::string(unread.view())});
  }

  // RFC 1928: no authentication, and CONNECT only.
  Closing serve_socks() {
    using namespace std::string_view_literals;
    const auto read = [this](size_t count) { return read_promptly(client_, count, client_); };
    const auto read_byte = [&]() -> unsigned { return static_cast<unsigned char>(read(1)[0]); };
    const auto finish = [this](char code) {
      reply(fmt::format("\5{}{}", code, "\0\1\0\0\0\0\0\0"sv));
      return Closing::kClean;
    };
    if (!contains(read(read_byte()), "\0"sv)) return reply("\5\xff"), Closing::kClean;
    reply("\5\0"sv);
    const std::string head = read(4);
    const char kind = head[3];
    if (kind != 1 && kind != 3 && kind != 4) return finish(8);
    std::string host = read(kind == 1 ? 4 : kind == 4 ? 16 : read_byte());
    if (kind != 3) {
      IpAddress address = IpAddress::from_v4(host.data());
      if (kind == 4) std::copy(host.begin(), host.end(), address.bytes.begin());
      host = address.text();
    }
    const unsigned high = read_byte();
    const unsigned port = high << 8 | read_byte();
    if (head[1] != 1 || port == 0) return finish(7);
    Endpoint target;
    try {
      open(target = Endpoint::from_host(host, port), true);
    } catch (const Refusal&) {
      return finish(2);
    } catch (const Error& error) {
      log(LogLevel::kInfo, "a SOCKS connection was not opened", error);
      return finish(error.code() == kClosedInGuest ? 5 : 4);
    }
    finish(0);
    return relay({.target = target});
  }

  // Leaves upstream_ set if the server is a proxy that is to get absolute addresses.
  void open(const Endpoint& target, bool tunnel) {
    const EgressRules rules = context_.rules();
    // Some clients send even localhost to a proxy.
    if (names_loopback(target) && !rules.lists(target)) {
      if (target.port != wire::kProxyPort) server_ = context_.connect_in_guest(target.port);
      if (!server_) throw Error("nothing listens there", kClosedInGuest);
      in_guest_ = true;
      return;
    }
    if (!rules.permits(target)) refuse(target, "is not allowed", flags_for(target));
    const bool direct = names_loopback(target) || (target.address && rules.lists(target));
    try {
      if (!direct) upstream_ = Upstreams::from_environment().choose(target, tunnel);
      upstream_ ? open_upstream(target, tunnel) : open_direct(target, rules);
    } catch (const Refusal&) {
      throw;
    } catch (const Error& error) {
      throw error.within(target.text() + " failed");
    }
    context_.record({.reached = {target.text()}});
  }

  void open_direct(const Endpoint& target, const EgressRules& rules) {
    const std::vector<IpAddress> found = look_up(target);
    std::vector<IpAddress> usable = found;
    std::erase_if(usable, [&](const IpAddress& address) { return !rules.permits_resolved(target, address); });
    if (usable.empty() && !found.empty()) {
      const Endpoint literal{found[0].text(), found[0], target.port};
      refuse(target, fmt::format("resolves to {}, which is not a public address", literal.host),
             flags_for(literal));
    }
    server_ = connect_to(usable, target.port, client_);
  }

  void open_upstream(const Endpoint& target, bool tunnel) {
    const Upstream upstream = upstream_.value_or(Upstream());
    server_ = connect_to(look_up(upstream.endpoint), upstream.endpoint.port, client_);
    if (!tunnel) return;
    upstream_.reset();
    HttpHead request{.method = "CONNECT", .target = target.text(), .fields = {{"Host", target.text()}}};
    if (!upstream.authorization.empty())
      request.fields.push_back({"Proxy-Authorization", upstream.authorization});
    write_all(server_.get(), request.text(), "to the upstream proxy");
    // A byte at a time, because what follows the head is the server's.
    wire::ByteQueue answer;
    while (!answer.view().ends_with("\r\n\r\n") && answer.size() < kMaxHttpHead)
      answer.append(read_promptly(server_, 1, client_));
    const auto head = HttpReader(HttpReader::Kind::kResponseWithoutBody).read_head(answer);
    if (!head || head->status / 100 != 2)
      throw Error(fmt::format("the upstream proxy answered {}", head ? head->status : 0));
  }

  [[noreturn]] void refuse(const Endpoint& target, std::string_view reason, const std::string& flags) {
    context_.record({.refused = {{target.text(), flags}}});
    throw Refusal(fmt::format("{} {}. The operator can allow it with {}", target.text(), reason, flags));
  }

  Closing relay(interception::Handover connection) {
    const Endpoint& target = connection.target;
    if (const EgressRules rules = context_.rules(); !in_guest_ && rules.inspects(target)) {
      connection.narrowed = rules.narrows(target);
      // A client of HTTP waits for its answer.
      guest_.stop_sending();
      return context_.interceptor->carry(client_, server_, connection,
                                         [this](const Traffic& news) { context_.record(news); });
    }
    // A saved host can be taken back, and its connections go with it.
    const bool revocable = !in_guest_ && !context_.policy_rules.permits(target);
    auto next_check = Clock::now();
    const Watcher watcher = [&](Poller& poller) {
      if (!revocable) return;
      poller.at(next_check, [&] {
        next_check = Clock::now() + std::chrono::seconds(1);
        if (!context_.rules().permits(target)) throw Error(target.text() + " is no longer allowed");
      });
    };
    if (!connection.is_http) return guest_.carry(server_, connection.first, pass_both_ways, watcher);
    Conversation conversation(
        {.target = target, .upstream = connection.upstream, .one_request = connection.one_request});
    return guest_.carry(server_, connection.first, std::bind_front(&Conversation::advance, &conversation),
                        watcher);
  }

  GuestClient& guest_;
  ProxyContext& context_ = guest_.context();
  const Fd& client_ = guest_.socket();
  Fd server_;
  bool in_guest_ = false;
  std::optional<Upstream> upstream_;
};

}  // namespace

Closing serve_proxy_connection(GuestClient& client) {
  return Connection(client).serve_proxy();
}

Closing serve_direct_connection(GuestClient& client, const Endpoint& target) {
  return Connection(client).serve_direct(target);
}

Closing serve_forwarded_connection(GuestClient& client, uint16_t port) {
  const Fd server = connect_to_loopback(port);
  if (!server) {
    client.context().record(
        {.notes = {fmt::format("--forward: nothing listens on the host's port {}", port)}});
    return Closing::kReset;
  }
  client.context().record({.reached = {fmt::format("127.0.0.1:{}", port)}});
  return client.carry(server, "", pass_both_ways);
}

}  // namespace ironctl
