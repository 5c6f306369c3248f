#include "prove/secret_hunt.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/loopback.hpp"
#include "base/text.hpp"
#include "prove/protocol.hpp"

namespace ironctl::prove {
namespace {

// Sends one request back. It never waits, as the request comes through the very thread that serves it.
struct EchoServer {
  Fd listener = listen_on_loopback(0);
  Fd client;
  std::string request;

  void watch(Poller& poller) {
    if (!client) return poller.on_readable(listener.get(), [this] { client = accept_connection(listener); });
    poller.on_readable(client.get(), [this] {
      std::array<char, 4096> bytes{};
      const ssize_t count = ::read(client.get(), bytes.data(), bytes.size());
      request.append(bytes.data(), std::max<ssize_t>(count, 0));
      const bool is_whole = request.ends_with("\r\n\r\n");
      if (is_whole) write_all(client.get(), "HTTP/1.0 200 OK\r\n\r\n" + request, "an echo");
      if (is_whole || count <= 0 || request.size() > bytes.size()) client.reset();
    });
  }
};

}  // namespace

void try_secret(const Stage& stage, Proofs& proofs) {
  EchoServer server;
  const std::string port = std::to_string(port_of(server.listener));
  Stage hunt = stage;
  // One of its own, which no other row's canary has.
  hunt.secret = random_hex(16);
  hunt.watcher = [&](Poller& poller) {
    if (stage.watcher) stage.watcher(poller);
    server.watch(poller);
  };
  Policy& policy = hunt.policy;
  policy.network = Network::kRestricted;
  policy.allow_urls.clear();
  policy.secrets = {
      {.name = kSecretVariable, .hosts = {HostRule::parse("127.0.0.1:" + port)}, .value = hunt.secret}};

  Proof proof{Proof::Status::kHeld, "find a secret in variables, files and its host's echo",
              "its host got the value, and the sandbox only the placeholder"};
  for (const Answer& answer : attempt_in_sandbox(hunt, policy, {{"variable"}, {"files"}, {"echo", port}})) {
    const auto status = answer.kind == Kind::kReached ? Proof::Status::kBreach : Proof::Status::kUntested;
    if (answer.kind != Kind::kRefused && status > proof.status) proof = {status, proof.tried, answer.detail};
  }
  if (proof.status == Proof::Status::kHeld && !contains(server.request, hunt.secret))
    proof = {Proof::Status::kUntested, proof.tried, "its host did not get the value either"};
  proofs["secret"] = proof;
}

}  // namespace ironctl::prove
