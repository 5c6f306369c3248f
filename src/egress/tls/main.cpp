// ironctl-tls: ends TLS for one sandbox, and holds its secrets. See egress/interception.hpp.

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/log.hpp"
#include "egress/tls/intercepted.hpp"
#include "wire/channel.hpp"
#include "wire/codec.hpp"

namespace ironctl::tls {
namespace {

void serve_connection(const Workshop& workshop, const interception::Sockets& sockets) {
  const Fd& channel = sockets[2];
  try {
    const auto handover = wire::decode<interception::Handover>(wire::receive_message(channel));
    Intercepted connection(workshop, handover, [&](const Traffic& news) {
      wire::send_message(channel, wire::encode(interception::Report{news.refused, news.notes}));
      // Only then is the client answered, so the command's result cannot miss it.
      wire::receive_message(channel);
    });
    const Closing closing =
        carry(sockets[0], sockets[1], handover.first, std::bind_front(&Intercepted::advance, &connection));
    wire::send_message(channel, wire::encode(interception::Report{.closing = closing}));
  } catch (const std::exception& error) {
    log(LogLevel::kDebug, "an intercepted connection broke off", error);
  }
}

[[noreturn]] void serve_sandbox(const Fd& control) {
  const auto orders = wire::decode<interception::Orders>(wire::receive_message(control));
  // A secret's command must find nothing that a sandboxed command could have put in its way.
  check(::chdir("/"), "leave the current directory");
  check(::setenv("PATH", orders.search_path.c_str(), 1), "set PATH");
  Vault vault(orders);
  const Authority authority;
  Verifier verifier(orders.roots);
  interception::Readiness readiness{.authority = authority.certificate_pem()};
  const auto credentials = vault.credentials([](const Traffic& /*news*/) {});
  for (const Credential& credential : *credentials)
    readiness.placeholders[credential.name] = credential.placeholder;
  wire::send_message(control, wire::encode(readiness));

  const Workshop workshop{orders.rules, authority, verifier, vault};
  while (auto sockets = interception::receive_sockets(control)) {
    try {
      std::thread([&workshop, sockets = std::move(*sockets)] {
        serve_connection(workshop, sockets);
      }).detach();
    } catch (const std::system_error& error) {
      log(LogLevel::kWarning, "a connection was refused, as no thread could be started", error);
    }
  }
  // With no destructor, as threads may still be at work.
  ::_exit(0);
}

}  // namespace
}  // namespace ironctl::tls

int main() {
  using namespace ironctl;
  // No core dump, and no reading of its memory by another program of this user.
  ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
  std::signal(SIGPIPE, SIG_IGN);
  // OPENSSL_CONF could name a file of the project, and that could load a library.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  const Fd control(STDIN_FILENO);
  try {
    tls::serve_sandbox(control);
  } catch (const std::exception& error) {
    try {
      wire::send_message(control, wire::encode(interception::Readiness{.failure = error.what()}));
    } catch (const std::exception& unheard) {
      log(LogLevel::kDebug, "ironctl-tls has no owner", unheard);
    }
  }
  return 1;
}
