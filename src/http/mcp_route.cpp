#include "http/mcp_route.hpp"

#include <fmt/core.h>

#include <algorithm>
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

// Clients rarely end theirs, so at the limit an idle one goes.
constexpr size_t kMaxSessions = 1024;
// A call that takes longer is streamed, since clients and proxies give up on a silent server.
constexpr std::chrono::milliseconds kPlainAnswerTime{500};
constexpr std::chrono::seconds kKeepAliveInterval{10};

// Of an id that replicas give: REVISION.RANDOM.
std::optional<mcp::Revision> revision_in(const std::string& id) {
  const auto revision = mcp::find_revision(id.substr(0, id.find('.')));
  return revision != mcp::kModern && id.size() <= 64 ? revision : std::nullopt;
}

// The cancellations in a message, as a message of their own. Empty if there are none.
std::string cancellations_in(const Json& message) {
  std::vector<std::string> found;
  const auto look_at = [&](const Json& part) {
    const Json& id = member(member(part, "params"), "requestId");
    if (text_member(part, "method") != "notifications/cancelled" || !mcp::is_id(id)) return;
    found.push_back(
        fmt::format(R"({{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{}}}}})",
                    mcp::dump_id(id)));
  };
  message.is_array() ? void(std::for_each(message.begin(), message.end(), look_at)) : look_at(message);
  return found.size() < 2 ? join(found, "") : "[" + join(found, ",") + "]";
}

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
Response exchange(std::shared_ptr<mcp::Connection> connection, Request& request, Json message) {
  const auto mailbox = std::make_shared<Mailbox>();
  std::string().swap(request.body);
  // A legacy call outlasts its request, and holds its arguments until it is answered.
  const auto charge = std::make_shared<std::shared_ptr<void>>(request.body_charge);
  const auto respond = [mailbox, charge](Reply reply) {
    charge->reset();
    mailbox->reply(std::move(reply));
  };
  connection->receive_parsed(std::exchange(message, nullptr),
                             {respond, [mailbox](std::string text) { mailbox->notify(std::move(text)); }});
  const bool may_stream = contains(to_lower(request.header("accept").value_or("")), "text/event-stream");
  Mailbox::Mail mail = mailbox->fetch(request.socket, Clock::now() + kPlainAnswerTime);
  while (!may_stream && !mail.reply && !mail.client_left) mail = mailbox->fetch(request.socket);
  if (mail.reply) return to_response(std::move(*mail.reply));
  if (mail.client_left) return error_response(400, mcp::Stop::kClientLeft);

  auto stream = [connection = std::move(connection), mailbox, socket = request.socket,
                 first = as_events(mail), ended = false]() mutable -> std::string {
    if (!first.empty() || ended) return std::exchange(first, {});
    const Mailbox::Mail next = mailbox->fetch(socket, Clock::now() + kKeepAliveInterval);
    ended = next.reply || next.client_left;
    return as_events(next);
  };
  return {.content_type = "text/event-stream", .stream = std::move(stream)};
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
                  "this session has ended, or is another server's. Send initialize");
  return refuse(400, message, mcp::kInvalidRequest,
                "the header Mcp-Session-Id is missing. Send initialize to get one");
}

}  // namespace

Response McpRoute::post(Request& request, const std::shared_ptr<Client>& client) {
  Json message;
  try {
    message = mcp::parse_message(request.body);
  } catch (const Error& error) {
    return to_response(mcp::malformed(mcp::find_id(request.body), mcp::kParseError, error.what()));
  }
  if (mcp::is_modern(message) || has_modern_header(request)) {
    if (auto refusal = check_modern_headers(request, message)) return std::move(*refusal);
    return exchange(connect(client), request, std::move(message));
  }
  if (text_member(message, "method") == "initialize")
    return open_session(request, std::move(message), client);
  auto connection = find_session({client, request.header("mcp-session-id").value_or("")});
  if (!connection) return refuse_session(request, message);
  const std::string cancellations = cancellations_in(message);
  Response response = exchange(std::move(connection), request, std::move(message));
  if (!cancellations.empty()) replicas_.tell_all(request, cancellations);
  return response;
}

std::shared_ptr<mcp::Connection> McpRoute::connect(const std::shared_ptr<Client>& client,
                                                   mcp::Revision agreed) {
  const auto end = [this, client](mcp::Connection* ended) {
    ended->stop_calls(is_ending_ ? mcp::Stop::kServerEnding : mcp::Stop::kClientLeft);
    delete ended;
  };
  std::shared_ptr<mcp::Connection> connection(new mcp::Connection(*client, queue_, agreed), end);
  const std::lock_guard lock(mutex_);
  std::erase_if(connections_, [](const auto& known) { return known.expired(); });
  connections_.push_back(connection);
  return connection;
}

Response McpRoute::open_session(Request& request, Json message, const std::shared_ptr<Client>& client) {
  const auto connection = connect(client);
  Response response = exchange(connection, request, std::move(message));
  if (response.status != 200) return response;
  std::string id = random_hex(16);
  if (!replicas_.stands_alone()) id = fmt::format("{}.{}", mcp::revision_name(connection->revision()), id);
  add_session({client, id}, connection);
  response.headers["Mcp-Session-Id"] = id;
  return response;
}

std::shared_ptr<mcp::Connection> McpRoute::add_session(const Key& key,
                                                       const std::shared_ptr<mcp::Connection>& connection) {
  // Outside the lock, as its end waits for its calls.
  decltype(sessions_)::node_type evicted;
  const std::lock_guard lock(mutex_);
  if (sessions_.size() >= kMaxSessions) {
    std::map<Client*, int> held;
    for (const auto& [known, session] : sessions_) ++held[known.first.get()];
    // Of the client that has most, so that none can push another's out.
    const auto worth = [&](const auto& known) {
      const Session& session = known.second;
      return std::tuple(-held.at(known.first.first.get()),
                        session.connection && session.connection->has_calls(), session.last_used);
    };
    evicted = sessions_.extract(std::ranges::min_element(sessions_, {}, worth));
  }
  return sessions_.try_emplace(key, Session{connection, Clock::now()}).first->second.connection;
}

std::shared_ptr<mcp::Connection> McpRoute::find_session(const Key& key) {
  std::unique_lock lock(mutex_);
  if (const auto found = sessions_.find(key); found != sessions_.end()) {
    found->second.last_used = Clock::now();
    return found->second.connection;
  }
  lock.unlock();
  const std::optional<mcp::Revision> revision = revision_in(key.second);
  return revision && !replicas_.stands_alone() ? add_session(key, connect(key.first, *revision)) : nullptr;
}

Response McpRoute::end_session(Request& request, const std::shared_ptr<Client>& client) {
  const Key key{client, request.header("mcp-session-id").value_or("")};
  const auto connection = find_session(key);
  if (!connection) return refuse_session(request, nullptr);
  connection->stop_calls(mcp::Stop::kCancelled);
  replicas_.tell_all(request, {});
  const std::lock_guard lock(mutex_);
  if (const auto found = sessions_.find(key); found != sessions_.end()) found->second.connection.reset();
  return {};
}

void McpRoute::stop_calls() {
  is_ending_ = true;
  std::unique_lock lock(mutex_);
  const auto connections = connections_;
  lock.unlock();
  for (const auto& known : connections) {
    if (const auto connection = known.lock()) connection->stop_calls(mcp::Stop::kServerEnding);
  }
}

}  // namespace ironctl::http
