#include "http/routes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "http/exec_route.hpp"
#include "http/session_routes.hpp"

namespace ironctl::http {
namespace {

constexpr std::string_view kOpenApi =
#include "openapi.inc"
    ;

constexpr std::string_view kSessionsPrefix = "/v1/sessions/";

struct Route {
  std::string_view path;  // with a star for a handle
  std::string_view methods;
};
constexpr std::array kRoutes{
    Route{"/", "POST,DELETE"},
    Route{"/mcp", "POST,DELETE"},
    Route{"/mcp/", "POST,DELETE"},
    Route{"/metrics", "GET,HEAD"},
    Route{"/v1/openapi.json", "GET"},
    Route{kExecPath, "POST"},
    Route{"/v1/sessions", "POST"},
    Route{"/v1/sessions/*", "DELETE"},
    Route{"/v1/sessions/*/exec", "POST"},
    Route{"/v1/sessions/*/changes", "GET"},
    Route{"/v1/sessions/*/list", "GET"},
    Route{"/v1/sessions/*/file", "GET,PUT"},
    Route{"/v1/sessions/*/tree", "GET,PUT"},
};

// What fails before a call is under way is the request's fault, unless its code says otherwise.
template <typename Answer>
Answer or_refusal(const std::function<Answer()>& work) {
  try {
    return work();
  } catch (const Error& error) {
    return error_response(error, 400);
  }
}

}  // namespace

std::optional<Response> check_method(const Request& request, std::string_view methods) {
  const std::vector<std::string> allowed = split(methods, ',');
  if (std::ranges::count(allowed, request.method) > 0) return std::nullopt;
  Response refusal = error_response(405, fmt::format("{} takes {}", request.path, join(allowed, " and ")));
  refusal.headers["Allow"] = join(allowed, ", ");
  return refusal;
}

Reception Routes::receive(const Request& request, const std::shared_ptr<Client>& client) {
  std::string path = request.path;
  std::string session;
  if (const size_t start = kSessionsPrefix.size(); path.starts_with(kSessionsPrefix)) {
    session = path.substr(start, path.find('/', start) - start);
    if (!session.empty()) path.replace(start, session.size(), "*");
  }
  const auto* const route = std::ranges::find(kRoutes, path, &Route::path);
  if (route == kRoutes.end()) {
    return error_response(404,
                          fmt::format("nothing is at {}. MCP is at /mcp, and /v1/openapi.json has the rest",
                                      quote(request.path)));
  }
  if (auto refusal = check_method(request, route->methods)) return std::move(*refusal);
  if (auto refusal = replicas_.check_destination(request)) return std::move(*refusal);
  if (const auto holder = replicas_.holder_of(session)) return replicas_.relay(*holder, request);
  return or_refusal<Reception>([&] {
    Handling handling = handle(route->path, request, client, session);
    handling.serve = [this, client, serve = std::move(handling.serve)](Request& whole) {
      if (is_ending_ && whole.path != "/metrics")
        return error_response(503, "the command did not run: the server is ending");
      return or_refusal<Response>([&] { return serve(whole); });
    };
    return handling;
  });
}

Handling Routes::handle(std::string_view route, const Request& request, const std::shared_ptr<Client>& client,
                        const std::string& session) {
  const SessionRoutes sessions{*client, calls_, session};
  const auto by = [&](Response (SessionRoutes::*serve)(Request&) const) {
    return Handling{[sessions, serve](Request& whole) { return (sessions.*serve)(whole); }};
  };
  const bool uploads = request.method == "PUT";
  if (route == "/metrics")
    return {[this](Request& /*whole*/) {
      return Response{200, metrics_(), "text/plain; version=0.0.4; charset=utf-8"};
    }};
  if (route == "/v1/openapi.json")
    return {[](Request& /*whole*/) { return Response{200, std::string(kOpenApi)}; }};
  if (route.ends_with("/exec"))
    return {[this, client, session](Request& whole) { return serve_exec(whole, session, *client, calls_); }};
  if (route == "/v1/sessions") return by(&SessionRoutes::start);
  if (route.ends_with("/*")) return by(&SessionRoutes::stop);
  if (route.ends_with("/changes")) return by(&SessionRoutes::changes);
  if (route.ends_with("/list")) return by(&SessionRoutes::list);
  if (route.ends_with("/file"))
    return uploads ? sessions.upload_file(request) : by(&SessionRoutes::download_file);
  if (route.ends_with("/tree"))
    return uploads ? sessions.upload_tree(request) : by(&SessionRoutes::download_tree);
  return {[this, client](Request& whole) {
    return whole.method == "DELETE" ? mcp_.end_session(whole, client) : mcp_.post(whole, client);
  }};
}

void Routes::stop_calls() {
  is_ending_ = true;
  mcp_.stop_calls();
  calls_.stop_all();
}

}  // namespace ironctl::http
