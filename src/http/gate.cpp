#include "http/gate.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/loopback.hpp"
#include "base/text.hpp"
#include "http/socket_owner.hpp"

namespace ironctl::http {
namespace {

// No flood of guesses finds a token this long, so none may keep its holder out.
constexpr size_t kUnguessableToken = 32;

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
Gate::Gate(const Address& address, Clients& clients, Metrics& metrics,
           const std::vector<std::string>& server_names)
    : clients_(clients), metrics_(metrics), checks_host_(address.is_loopback() || !server_names.empty()) {
  for (const std::string& name : server_names) {
    server_names_.push_back(Authority::parse(name).host);
    if (server_names_.back().empty() || name.find_first_of("/* ") != std::string::npos)
      throw Error(
          fmt::format("--server-name {} is no host name. Write it as sandbox.example.com", quote(name)));
  }
  if (!clients.need_tokens()) require_known_callers();
}

std::optional<Response> Gate::check_user(const Request& request) const {
  if (clients_.need_tokens() || owner_of_other_end(request.socket) == ::geteuid()) return std::nullopt;
  return error_response(403, "this server has no token, so it serves only the user who started it");
}

std::variant<Response, std::shared_ptr<Client>> Gate::admit(const Request& request) {
  if (auto refusal = check_user(request)) return *refusal;
  const Authority host = Authority::parse(request.header("host").value_or(""));
  if (checks_host_ && !is_known(host.host)) {
    return error_response(403,
                          fmt::format("the server does not go by the name {}. Its operator can add it with "
                                      "--server-name",
                                      quote(host.host)));
  }
  if (const auto origin = request.header("origin"); origin && !is_own_origin(*origin, host))
    return error_response(403, fmt::format("web pages of {} may not call this server", quote(*origin)));
  return clients_.need_tokens() ? check_token(request) : clients_.own();
}

std::variant<Response, std::shared_ptr<Client>> Gate::check_token(const Request& request) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string given = request.header("authorization").value_or("");
  if (to_lower(given.substr(0, kScheme.size())) == kScheme) {
    const std::string token(trim(std::string_view(given).substr(kScheme.size())));
    std::shared_ptr<Client> client;
    try {
      client = clients_.find(token);
    } catch (const Error& error) {
      return error_response(503, error.what());
    }
    if (client && (token.size() >= kUnguessableToken ||
                   throttle_.may_accept(source_of(request.socket), client->name()))) {
      client->set_token(token);
      return client;
    }
    metrics_.count_refused_token();
    if (client || !throttle_.may_refuse(source_of(request.socket)))
      return error_response(429, "too many wrong tokens have come from this address. Check yours, and wait");
  }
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

}  // namespace ironctl::http
