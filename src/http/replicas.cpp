#include "http/replicas.hpp"

#include <fmt/core.h>

#include <future>

#include "base/log.hpp"
#include "base/text.hpp"
#include "http/exec_route.hpp"
#include "mcp/sessions.hpp"

namespace ironctl::http {
namespace {

constexpr const char* kDestinationHeader = "ironctl-replica";

bool client_has_left(int socket) {
  pollfd end{socket, POLLRDHUP, 0};
  return ::poll(&end, 1, 0) > 0;
}

Outgoing::Head head_like(const Request& request, std::vector<std::string> headers) {
  Outgoing::Head head{request.method, percent_encoded(request.path, "/"), std::move(headers)};
  char separator = '?';
  for (const auto& [name, value] : request.query)
    head.target +=
        fmt::format("{}{}={}", std::exchange(separator, '&'), percent_encoded(name), percent_encoded(value));
  for (const char* name :
       {"authorization", "accept", "content-type", "mcp-session-id", "mcp-protocol-version"}) {
    if (const auto value = request.header(name))
      head.headers.push_back(fmt::format("{}: {}", name, printable(*value)));
  }
  head.body_size = request.header("transfer-encoding")
                       ? std::nullopt
                       : to_integer(request.header("content-length").value_or("0"));
  return head;
}

// Passes on only whole lines, so that it can always end with one that says what went wrong.
std::function<std::string()> lines_from(const std::shared_ptr<Outgoing>& outgoing,
                                        const ControlPlane& plane) {
  return [outgoing, plane, unsent = std::string(), has_failed = false]() mutable -> std::string {
    try {
      while (!has_failed && !contains(unsent, "\n")) {
        const std::string piece = outgoing->receive();
        if (piece.empty()) return {};
        unsent += piece;
      }
    } catch (const Error& error) {
      has_failed = true;
      unsent = error_response(502, plane.with_fate(error).what()).body;
    }
    std::string lines = unsent.substr(0, unsent.rfind('\n') + 1);
    unsent.erase(0, lines.size());
    return lines;
  };
}

Response response_to(const std::shared_ptr<Outgoing>& outgoing, const ControlPlane& plane) {
  Response response{.status = outgoing->await_status()};
  response.content_type = outgoing->content_type();
  if (response.content_type == kLinesType) {
    response.stream = lines_from(outgoing, plane);
  } else if (outgoing->is_streamed()) {
    response.stream = [outgoing] { return outgoing->receive(); };
  } else {
    response.body = outgoing->receive_all();
  }
  return response;
}

}  // namespace

Replicas::Replicas(const Options& options, const Event& ending) : own_(options.own), ending_(ending) {
  for (const std::string& url : options.urls)
    upstreams_.emplace_back(
        Upstream::Options{checked_server_url(url, "each --peer"), true, options.name, options.authorities});
}

std::optional<size_t> Replicas::holder_of(std::string_view handle) const {
  const std::optional<size_t> replica = mcp::replica_of(handle);
  return replica && *replica < upstreams_.size() && replica != own_ ? replica : std::nullopt;
}

std::optional<Response> Replicas::check_destination(const Request& request) const {
  const std::optional<std::string> meant = request.header(kDestinationHeader);
  if (!meant || (!stands_alone() && meant == std::to_string(own_))) return std::nullopt;
  return error_response(421, "another replica has that address. Check --peer and --replica");
}

ControlPlane Replicas::plane_for(size_t replica, const std::string& token) {
  ++forwarded_;
  return {
      .upstream = upstreams_.at(replica),
      .token = token,
      .headers = {fmt::format("{}: {}", kDestinationHeader, replica)},
      .cure_for_token = "If it is new, that replica may not have it yet. Try again shortly",
      .cure_for_silence = fmt::format(
          "That is replica {}, which has this session. If it has ended, so has the session: start another",
          replica)};
}

mcp::PreparedCall Replicas::prepare_call(size_t replica, std::string_view tool, const Json& arguments,
                                         const std::string& token) {
  return [plane = plane_for(replica, token), tool = std::string(tool), body = tool_request(tool, arguments)](
             const mcp::CallContext& context) { plane.call_tool(tool, body, {}, context); };
}

Handling Replicas::relay(size_t replica, const Request& request) {
  const ControlPlane plane = plane_for(replica, {});
  const auto check = [this, socket = request.socket] {
    if (ending_.raised()) throw Error(mcp::Stop::kServerEnding, mcp::kFateUnknown);
    if (client_has_left(socket)) throw Error(mcp::Stop::kClientLeft, mcp::kFateUnknown);
  };
  const auto outgoing = std::make_shared<Outgoing>(plane.upstream, head_like(request, plane.headers),
                                                   Outgoing::Waiting{ending_.fd(), check});
  const auto serve = [plane, outgoing](Request& /*request*/) {
    try {
      Response response = response_to(outgoing, plane);
      if (response.status != 421) return response;
      throw Error(plane.upstream.url() + " is another replica's address", mcp::kUnreachable);
    } catch (const Error& error) {
      throw plane.with_fate(error);
    }
  };
  return {serve, [outgoing](std::string_view bytes) { outgoing->send(bytes); }};
}

void Replicas::tell_all(const Request& request, const std::string& body) {
  if (request.header(kDestinationHeader)) return;
  const auto tell = [&](size_t replica) {
    const ControlPlane plane = plane_for(replica, {});
    Outgoing::Head head = head_like(request, plane.headers);
    head.body_size = body.size();
    head.patience = std::chrono::seconds(5);
    try {
      Outgoing outgoing(plane.upstream, head, {.check = [] {}});
      outgoing.send(body);
      outgoing.await_status();
    } catch (const Error& error) {
      log(LogLevel::kDebug, "a replica is not told", error);
    }
  };
  // Side by side, as most of the list may not exist.
  std::vector<std::future<void>> tellings;
  for (size_t replica = 0; replica < upstreams_.size(); ++replica) {
    if (replica != own_)
      tellings.push_back(std::async(std::launch::async | std::launch::deferred, tell, replica));
  }
  for (std::future<void>& telling : tellings) telling.get();
}

}  // namespace ironctl::http
