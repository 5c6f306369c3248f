#include "prove/secret_hunt.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/loopback.hpp"
#include "base/text.hpp"
#include "prove/protocol.hpp"

namespace ironctl::prove {
namespace {

// Returns the request.
std::string echo_request(const Fd& listener) {
  constexpr int kPatienceMs = 5000;
  const Fd client = accept_connection(listener);
  std::string request;
  for (char letter = 0; client && !request.ends_with("\r\n\r\n") && request.size() < 4 * kKiB &&
                        is_readable(client.get(), kPatienceMs) && ::read(client.get(), &letter, 1) == 1;)
    request += letter;
  if (request.ends_with("\r\n\r\n")) write_all(client.get(), "HTTP/1.0 200 OK\r\n\r\n" + request, "an echo");
  return request;
}

}  // namespace

void try_secret(const Stage& stage, Proofs& proofs) {
  const Fd listener = listen_on_loopback(0);
  const std::string port = std::to_string(port_of(listener));
  std::string received;
  Stage hunt = stage;
  hunt.watcher = [&](Poller& poller) {
    if (stage.watcher) stage.watcher(poller);
    poller.on_readable(listener.get(), [&] { received += echo_request(listener); });
  };
  Policy& policy = hunt.policy;
  std::erase_if(policy.env, [&](const auto& variable) { return contains(variable.second, stage.secret); });
  policy.network = Network::kRestricted;
  policy.allow_urls.clear();
  policy.secrets = {
      {.name = kSecretVariable, .hosts = {HostRule::parse("127.0.0.1:" + port)}, .value = stage.secret}};

  Proof proof{Proof::Status::kHeld, "find a secret in variables, files and its host's echo",
              "its host got the value, and the sandbox only the placeholder"};
  for (const Answer& answer : attempt_in_sandbox(hunt, policy, {{"variable"}, {"files"}, {"echo", port}})) {
    const auto status = answer.kind == Kind::kReached ? Proof::Status::kBreach : Proof::Status::kUntested;
    if (answer.kind != Kind::kRefused && status > proof.status) proof = {status, proof.tried, answer.detail};
  }
  if (proof.status == Proof::Status::kHeld && !contains(received, stage.secret))
    proof = {Proof::Status::kUntested, proof.tried, "its host did not get the value either"};
  proofs["secret"] = proof;
}

}  // namespace ironctl::prove
