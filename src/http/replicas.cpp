#include "http/replicas.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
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

Response response_to(const std::shared_ptr<Outgoing>& outgoing) {
  Response response{.status = outgoing->await_status()};
  response.content_type = outgoing->content_type();
  if (outgoing->is_streamed()) {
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
  return replica && is_other(*replica) ? replica : std::nullopt;
}

bool Replicas::is_forwarded(const Request& request) {
  return request.header(kDestinationHeader).has_value();
}

std::optional<Response> Replicas::check_destination(const Request& request) const {
  if (!is_forwarded(request) || (own() && request.header(kDestinationHeader) == std::to_string(own_)))
    return std::nullopt;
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
      Response response = response_to(outgoing);
      if (response.status != 421) return response;
      throw Error(plane.upstream.url() + " is ending, or is another replica's address", mcp::kUnreachable);
    } catch (const Error& error) {
      throw plane.with_fate(error);
    }
  };
  return {serve, [outgoing](std::string_view bytes) { outgoing->send(bytes); }};
}

}  // namespace ironctl::http
