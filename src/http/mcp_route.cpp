#include "http/mcp_route.hpp"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "http/mailbox.hpp"
#include "mcp/id_finder.hpp"

namespace ironctl::http {
namespace {

using mcp::Reply;

// Clients rarely end theirs, so at the limit the idle one that was used longest ago goes.
constexpr size_t kMaxSessions = 1024;
// A call that takes longer is streamed, since clients and proxies give up on a silent server.
constexpr std::chrono::milliseconds kPlainAnswerTime{500};
constexpr std::chrono::seconds kKeepAliveInterval{10};

Response to_response(Reply reply) {
  constexpr std::array kStatusOfKind{200U, 400U, 404U, 429U};
  const unsigned status = reply.text.empty() ? 202 : kStatusOfKind.at(static_cast<size_t>(reply.kind));
  return {status, std::move(reply.text)};
}

Response refuse(unsigned status, const Json& message, int code, std::string_view reason) {
  return {status, mcp::error_reply(member(message, "id"), code, reason).text};
}

std::string as_events(const Mailbox::Mail& mail) {
  std::string events;
  if (!mail.notification.empty()) events += "data: " + mail.notification + "\n\n";
  if (mail.reply && !mail.reply->text.empty()) events += "data: " + mail.reply->text + "\n\n";
  return events.empty() ? ":\n\n" : events;
}

// The response holds the connection. If nothing else does, a client that leaves thereby stops its call.
Response exchange(std::shared_ptr<mcp::Connection> connection, const Request& request, const Json& message) {
  const auto mailbox = std::make_shared<Mailbox>();
  connection->receive_parsed(message,
                             {.respond = [mailbox](Reply reply) { mailbox->reply(std::move(reply)); },
                              .notify = [mailbox](std::string text) { mailbox->notify(std::move(text)); }});
  const bool may_stream = contains(to_lower(request.header("accept").value_or("")), "text/event-stream");
  Mailbox::Mail mail = mailbox->fetch(request.socket, Clock::now() + kPlainAnswerTime);
  while (!may_stream && !mail.reply && !mail.client_left) mail = mailbox->fetch(request.socket);
  if (mail.reply) return to_response(std::move(*mail.reply));
  if (mail.client_left) return error_response(400, "the client closed its side of the connection");

  auto stream = [connection = std::move(connection), mailbox, socket = request.socket,
                 first = as_events(mail), ended = false]() mutable -> std::string {
    if (!first.empty() || ended) return std::exchange(first, {});
    const Mailbox::Mail next = mailbox->fetch(socket, Clock::now() + kKeepAliveInterval);
    ended = next.reply || next.client_left;
    return as_events(next);
  };
  return {.content_type = "text/event-stream",
          .headers = {{"X-Accel-Buffering", "no"}},
          .stream = std::move(stream)};
}

std::optional<std::string> decoded_header(const Request& request, const std::string& name) {
  constexpr std::string_view kOpen = "=?base64?";
  constexpr std::string_view kClose = "?=";
  std::optional<std::string> value = request.header(to_lower(name));
  if (!value || !value->starts_with(kOpen) || !value->substr(kOpen.size()).ends_with(kClose)) return value;
  try {
    return from_base64(value->substr(kOpen.size(), value->size() - kOpen.size() - kClose.size()));
  } catch (const Error& error) {
    log(LogLevel::kDebug, fmt::format("the header {} counts as missing", name), error);
    return std::nullopt;
  }
}

// What is wrong with a modern request's headers, which a proxy may have routed or authorised it by.
std::optional<Response> check_modern_headers(const Request& request, const Json& message) {
  if (!message.contains("id")) return std::nullopt;
  const Json& params = member(message, "params");
  const Json& version = member(member(params, "_meta"), mcp::kVersionKey);
  if (!version.is_string())
    return refuse(400, message, mcp::kInvalidParams, fmt::format("params._meta needs {}", mcp::kVersionKey));
  const std::string method = text_member(message, "method");
  std::vector<std::pair<std::string, std::string>> expected{
      {"MCP-Protocol-Version", version.get<std::string>()}, {"Mcp-Method", method}};
  if (method == "tools/call") expected.emplace_back("Mcp-Name", text_member(params, "name"));
  for (const auto& [name, value] : expected) {
    if ((name == "Mcp-Name" ? decoded_header(request, name) : request.header(to_lower(name))) != value)
      return refuse(400, message, mcp::kHeaderMismatch,
                    fmt::format("the header {} must be {}", name, quote(value)));
  }
  return std::nullopt;
}

bool has_modern_header(const Request& request) {
  const auto version = request.header("mcp-protocol-version");
  return version && mcp::find_revision(*version).value_or(mcp::kModern) == mcp::kModern;
}

Response refuse_session(const Request& request, const Json& message) {
  if (request.header("mcp-session-id"))
    return refuse(404, message, mcp::kInvalidRequest,
                  "this session has ended, or is another replica's. Send initialize");
  return refuse(400, message, mcp::kInvalidRequest,
                "the header Mcp-Session-Id is missing. Send initialize to get one");
}

}  // namespace

Response McpRoute::post(const Request& request) {
  Json message;
  try {
    message = mcp::parse_message(request.body);
  } catch (const Error& error) {
    return to_response(mcp::malformed(mcp::find_id(request.body), mcp::kParseError, error.what()));
  }
  if (mcp::is_modern(message) || has_modern_header(request)) {
    if (auto refusal = check_modern_headers(request, message)) return std::move(*refusal);
    return exchange(connect(), request, message);
  }
  if (text_member(message, "method") == "initialize") return open_session(request, message);
  auto connection = find_session(request.header("mcp-session-id").value_or(""));
  return connection ? exchange(std::move(connection), request, message) : refuse_session(request, message);
}

std::shared_ptr<mcp::Connection> McpRoute::connect() {
  auto connection = std::make_shared<mcp::Connection>(tools_, queue_);
  const std::lock_guard lock(mutex_);
  std::erase_if(connections_, [](const auto& known) { return known.expired(); });
  connections_.push_back(connection);
  return connection;
}

Response McpRoute::open_session(const Request& request, const Json& message) {
  const auto connection = connect();
  Response response = exchange(connection, request, message);
  if (response.status != 200) return response;
  const std::string& id = response.headers["Mcp-Session-Id"] = random_hex(16);
  // Outside the lock, as its end waits for its calls.
  decltype(sessions_)::node_type evicted;
  const std::lock_guard lock(mutex_);
  if (sessions_.size() >= kMaxSessions) {
    const auto worth = [](const Session& session) {
      return std::pair(session.connection->has_calls(), session.last_used);
    };
    const auto used_earlier = [&](const auto& a, const auto& b) { return worth(a.second) < worth(b.second); };
    evicted = sessions_.extract(std::min_element(sessions_.begin(), sessions_.end(), used_earlier));
  }
  sessions_[id] = {connection, Clock::now()};
  return response;
}

std::shared_ptr<mcp::Connection> McpRoute::find_session(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return nullptr;
  found->second.last_used = Clock::now();
  return found->second.connection;
}

Response McpRoute::end_session(const Request& request) {
  std::unique_lock lock(mutex_);
  const auto session = sessions_.extract(request.header("mcp-session-id").value_or(""));
  lock.unlock();
  if (!session) return refuse_session(request, nullptr);
  session.mapped().connection->stop_calls();
  return {};
}

void McpRoute::stop_calls() {
  std::unique_lock lock(mutex_);
  const auto connections = connections_;
  lock.unlock();
  for (const auto& known : connections) {
    if (const auto connection = known.lock()) connection->stop_calls();
  }
}

}  // namespace ironctl::http
