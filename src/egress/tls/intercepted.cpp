#include "egress/tls/intercepted.hpp"

#include <fmt/core.h>

namespace ironctl::tls {

Intercepted::Intercepted(const Workshop& workshop, interception::Handover handover,
                         std::function<void(const Traffic&)> report)
    : workshop_(workshop),
      handover_(std::move(handover)),
      inspection_{.rules = workshop.rules,
                  .target = handover_.target,
                  .report = std::move(report),
                  .narrowed = handover_.narrowed} {}

Intercepted::Protocol Intercepted::recognise(const Side& client, const Side& server) {
  constexpr char kTlsHandshake = 0x16;
  constexpr size_t kLongestMethod = 20;
  const std::string_view start = client.in.view().substr(0, kLongestMethod);
  if (start.starts_with(kTlsHandshake)) return Protocol::kTls;
  const size_t method = start.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  if (method != std::string_view::npos)
    return method > 0 && start[method] == ' ' ? Protocol::kHttp : Protocol::kOther;
  const bool undecided =
      start.size() < kLongestMethod && !client.in_ended && !server.in_ended && server.in.empty();
  return undecided ? Protocol::kUnknown : Protocol::kOther;
}

void Intercepted::begin(Protocol protocol) {
  protocol_ = protocol;
  const Endpoint& target = handover_.target;
  if (protocol != Protocol::kHttp && protocol != Protocol::kTls) return;
  inspection_.secure = protocol == Protocol::kTls;
  if (inspection_.secure) {
    client_end_.emplace(workshop_.authority.impersonate(target));
    server_end_.emplace(workshop_.verifier.connect(target));
  }
  conversation_.emplace(Conversation::Options{
      .target = target,
      .secure = inspection_.secure,
      .upstream = handover_.upstream,
      .one_request = handover_.one_request,
      .inspect = [this](HttpHead& request) {
        if (!distrust_.empty()) throw Error(distrust_);
        return inspection_.admit(request, *workshop_.vault.credentials(inspection_.report));
      }});
}

void Intercepted::advance(Side& client, Side& server) {
  if (protocol_ == Protocol::kUnknown) begin(handover_.is_http ? Protocol::kHttp : recognise(client, server));
  if (protocol_ == Protocol::kTls) advance_tls(client, server);
  if (protocol_ == Protocol::kHttp) conversation_->advance(client, server);
  if (protocol_ != Protocol::kOther) return;
  if (!handover_.narrowed) return pass_both_ways(client, server);
  const std::string refusal = fmt::format(
      "the connection to {} was refused, as it is not HTTP, and --allow-url narrows that host. "
      "Another port can be allowed by its number",
      handover_.target.text());
  if (!client.in.empty() || !server.in.empty()) inspection_.report({.notes = {refusal}});
  throw Error(refusal);
}

bool Intercepted::hear_client(Side& client) {
  try {
    return client_end_->decrypt(client);
  } catch (const Error& error) {
    if (!client_end_->is_established()) {
      inspection_.report({.notes = {fmt::format("a program broke off its TLS handshake with {} ({}). ironctl "
                                                "reads that host's requests, so the program must "
                                                "trust the authorities in $SSL_CERT_FILE",
                                                handover_.target.text(), error.what())}});
    }
    throw;
  }
}

bool Intercepted::hear_server(Side& server) {
  if (!distrust_.empty()) return false;
  try {
    return server_end_->decrypt(server);
  } catch (const Error& error) {
    if (server_end_->is_established()) throw;
    distrust_ = fmt::format(
        "nothing was sent to {}, as it could not be verified: {}. If a private authority signs for it, "
        "name that in SSL_CERT_FILE on the host",
        handover_.target.text(), error.what());
    inspection_.report({.notes = {distrust_}});
    server.out_ended = true;
    return true;
  }
}

void Intercepted::advance_tls(Side& client, Side& server) {
  for (bool moved = true; moved;) {
    moved = hear_client(client);
    moved = hear_server(server) || moved;
    // So no request is even read before the server has proved who it is.
    if (!server_end_->is_established() && distrust_.empty()) return;
    if (!distrust_.empty()) server_end_->plain = {};
    const size_t unread = client_end_->plain.in.size() + server_end_->plain.in.size();
    try {
      conversation_->advance(client_end_->plain, server_end_->plain);
    } catch (const Error&) {
      client_end_->encrypt(client, false);
      throw;
    }
    moved = moved || unread != client_end_->plain.in.size() + server_end_->plain.in.size();
    moved = client_end_->encrypt(client, !server_end_->ended_bare()) || moved;
    moved = server_end_->encrypt(server, true) || moved;
  }
}

}  // namespace ironctl::tls
