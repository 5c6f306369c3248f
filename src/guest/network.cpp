#include "guest/network.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.hpp"
#include "base/loopback.hpp"
#include "guest/redirect.hpp"

namespace ironctl::guest {
namespace {

using Entry = wire::Arrival::Kind;

// Where every resolver asks when /etc/resolv.conf names no server.
Fd open_resolver() {
  Fd socket(check(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(53), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "answer DNS");
  return socket;
}

Fd listen_as_ssh_agent() {
  Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  wire::kSshAgentPath.copy(address.sun_path, sizeof address.sun_path - 1);
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "create",
        address.sun_path);
  check(::chmod(address.sun_path, 0666), "set the mode of", address.sun_path);
  check(::listen(socket.get(), 64), "listen on", address.sun_path);
  return socket;
}

// For programs that read no variable, or that are started without them. An image has one or none of these.
void replace_system_roots() {
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"})
    ::mount(std::string(wire::kTrustBundlePath).c_str(), path, nullptr, MS_BIND, nullptr);
}

}  // namespace

void Network::set_up(const wire::NetworkSetup& setup, bool may_mount) {
  if (!setup.files.empty() || setup.ssh_agent)
    check(::mkdir(std::string(wire::kNetworkDirectory).c_str(), 0755), "create", wire::kNetworkDirectory);
  for (const auto& [path, content] : setup.files) {
    const Fd file(check(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0444), "create", path));
    write_all(file.get(), content, path);
    if (may_mount && path == wire::kTrustBundlePath) replace_system_roots();
  }
  if (setup.answers_names) resolver_ = open_resolver();
  if (setup.redirects) filter_socket_ = open_filter_socket();
  if (setup.proxy) listeners_.push_back({listen_on_loopback(wire::kProxyPort), {Entry::kProxy}});
  if (setup.ssh_agent) listeners_.push_back({listen_as_ssh_agent(), {Entry::kSshAgent}});
  for (const uint16_t port : setup.entrances) {
    listeners_.push_back({listen_on_loopback(port), {Entry::kEntrance, 0, port}});
    if (Fd socket = listen_on_loopback6(port))
      listeners_.push_back({std::move(socket), {Entry::kEntrance, 0, port}});
  }
}

void Network::open_proxy() {
  try {
    listeners_.push_back({listen_on_loopback(wire::kProxyPort), {Entry::kProxy}});
  } catch (const Error& error) {
    // A command has taken the port, and gets what is meant for the proxy.
    std::fprintf(stderr, "guest init: %s\n", error.what());
  }
}

void Network::dial(uint32_t id, const wire::Dial& request) {
  const Fd socket = connect_to_loopback(request.port);
  socket ? link_.attach_socket(id, socket, "+") : link_.refuse_connection(id);
}

void Network::pass_question() {
  std::array<char, 512> bytes{};
  sockaddr_in from{};
  socklen_t size = sizeof from;
  const ssize_t count =
      ::recvfrom(resolver_.get(), bytes.data(), bytes.size(), 0, reinterpret_cast<sockaddr*>(&from), &size);
  if (count <= 0) return;
  link_.send(
      wire::Type::kQuestion, 0,
      wire::encode(wire::Datagram{from.sin_addr.s_addr, from.sin_port, std::string(bytes.data(), count)}));
}

void Network::answer(const wire::Datagram& reply) {
  // Not before it is needed, as the rule slows all of the sandbox's loopback.
  if (reply.needs_redirect && !redirected_) {
    try {
      Fd listener = listen_on_loopback(wire::kRedirectPort);
      redirect_named_addresses(filter_socket_);
      listeners_.push_back({std::move(listener), {Entry::kNamed}});
      redirected_ = true;
    } catch (const Error& error) {
      link_.send(wire::Type::kNoRedirect, 0, error.what());
    }
  }
  const sockaddr_in to{.sin_family = AF_INET, .sin_port = reply.port, .sin_addr = {reply.address}};
  ::sendto(resolver_.get(), reply.bytes.data(), reply.bytes.size(), 0, reinterpret_cast<const sockaddr*>(&to),
           sizeof to);
}

bool Network::accept(const Listener& listener) {
  if (link_.connection_count() >= wire::kMaxConnections) {
    const auto abandoned = link_.longest_half_closed();
    if (!abandoned) return false;
    link_.reset_connection(*abandoned);
  }
  const Fd socket = accept_connection(listener.socket);
  const auto arrival =
      listener.arrival.kind == Entry::kNamed ? original_destination(socket) : listener.arrival;
  if (!socket || !arrival) return static_cast<bool>(socket);
  const uint32_t id = wire::guests_connection(accepted_++);
  link_.send(wire::Type::kArrival, id, wire::encode(*arrival));
  link_.attach_socket(id, socket);
  return true;
}

void Network::accept_waiting() {
  for (const Listener& listener : listeners_) {
    for (size_t count = 0;
         count < wire::kMaxConnections && is_readable(listener.socket.get()) && accept(listener);)
      ++count;
  }
}

void Network::watch(Poller& poller) {
  if (resolver_ && link_.backlog() < wire::kWindow)
    poller.on_readable(resolver_.get(), [this] { pass_question(); });
  // A burst waits in the listener's queue, and is not refused.
  if (link_.connection_count() >= wire::kMaxConnections && !link_.longest_half_closed()) return;
  for (const Listener& listener : listeners_)
    poller.on_readable(listener.socket.get(), [this, &listener] { accept(listener); });
}

}  // namespace ironctl::guest
