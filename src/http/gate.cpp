#include "http/gate.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/loopback.hpp"
#include "base/text.hpp"
#include "http/socket_owner.hpp"

namespace ironctl::http {
namespace {

// Digests are compared, so that the time tells nothing of the length either.
std::string digest_of(std::string_view token) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

void require_known_callers() {
  const Fd listener = listen_on_loopback(0);
  const Fd caller = connect_to_loopback(port_of(listener));
  is_readable(listener.get(), 1000);
  // The kernel shows this uid for every user whom our user namespace does not know.
  constexpr uid_t kOverflowUid = 65534;
  if (owner_of_other_end(accept_connection(listener).get()) != ::geteuid() || ::geteuid() == kOverflowUid) {
    throw Error(
        "the server cannot tell which user is calling here, so it needs a token. Set IRONCLAW_MCP_AUTH_TOKEN "
        "or --auth-token");
  }
}

}  // namespace

// The names of a server on another address are unknown unless given, and a token guards it.
Gate::Gate(const Address& address, const std::string& token, const std::vector<std::string>& server_names)
    : token_digest_(token.empty() ? "" : digest_of(token)),
      checks_host_(address.is_loopback() || !server_names.empty()) {
  for (const std::string& name : server_names) {
    server_names_.push_back(Authority::parse(name).host);
    if (server_names_.back().empty() || name.find_first_of("/* ") != std::string::npos)
      throw Error(
          fmt::format("--server-name {} is no host name. Write it as sandbox.example.com", quote(name)));
  }
  if (token.empty()) require_known_callers();
}

std::optional<Response> Gate::check_user(const Request& request) const {
  if (!token_digest_.empty() || owner_of_other_end(request.socket) == ::geteuid()) return std::nullopt;
  return error_response(403, "this server has no token, so it serves only the user who started it");
}

std::optional<Response> Gate::check_all(const Request& request) const {
  if (auto refusal = check_user(request)) return refusal;
  const Authority host = Authority::parse(request.header("host").value_or(""));
  if (checks_host_ && !is_known(host.host)) {
    return error_response(403,
                          fmt::format("the server does not go by the name {}. Its operator can add it with "
                                      "--server-name",
                                      quote(host.host)));
  }
  if (const auto origin = request.header("origin"); origin && !is_own_origin(*origin, host))
    return error_response(403, fmt::format("web pages of {} may not call this server", quote(*origin)));
  if (token_digest_.empty() || is_authorised(request)) return std::nullopt;
  Response refusal =
      error_response(401, "the token is wrong or missing. Send it as: Authorization: Bearer TOKEN");
  refusal.headers["WWW-Authenticate"] = R"(Bearer realm="ironctl")";
  return refusal;
}

bool Gate::is_known(const std::string& host) const {
  return is_loopback_host(host) ||
         std::find(server_names_.begin(), server_names_.end(), host) != server_names_.end();
}

// The port counts, because another user may serve pages on another port of the same machine.
bool Gate::is_own_origin(const std::string& origin, const Authority& host) const {
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  const Authority page = Authority::parse(origin.substr(origin.find("://") + 3));
  const bool same_host =
      page.host == host.host || (is_loopback_host(page.host) && is_loopback_host(host.host));
  return is_known(page.host) && same_host && page.port == host.port;
}

bool Gate::is_authorised(const Request& request) const {
  constexpr std::string_view kScheme = "bearer ";
  const std::string given = request.header("authorization").value_or("");
  if (to_lower(given.substr(0, kScheme.size())) != kScheme) return false;
  const std::string digest = digest_of(trim(std::string_view(given).substr(kScheme.size())));
  return CRYPTO_memcmp(digest.data(), token_digest_.data(), digest.size()) == 0;
}

}  // namespace ironctl::http
