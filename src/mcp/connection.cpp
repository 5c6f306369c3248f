#include "mcp/connection.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "mcp/id_finder.hpp"

namespace ironctl::mcp {
namespace {

constexpr size_t kMaxBatch = 256;

// Existing client configurations know the server by this name.
Json server_info() {
  return {{"name", "ironclaw"}, {"version", version()}};
}

Json capabilities() {
  return {{"tools", Json::object()}};
}

Json modern_versions() {
  return Json::array({revision_name(kModern)});
}

Json cacheable(Json result) {
  result["ttlMs"] = 0;
  result["cacheScope"] = "private";
  return result;
}

Json tool_result(const Answer& answer, Revision revision) {
  Json result{{"content", Json::array({{{"type", "text"}, {"text", answer.text}}})},
              {"isError", answer.is_error}};
  if (answer.content != nullptr) result["content"] = *answer.content;
  if (answer.structured != nullptr && revision >= Revision::k20250618)
    result["structuredContent"] = *answer.structured;
  return result;
}

Reply::Kind kind_of(const Answer& answer) {
  return answer.error_code == kServerBusy ? Reply::Kind::kBusy : Reply::Kind::kHandled;
}

std::string result_response(const Json& id, Revision revision, Json result) {
  if (revision == kModern) {
    result["resultType"] = "complete";
    result["_meta"] = {{"io.modelcontextprotocol/serverInfo", server_info()}};
  }
  return fmt::format(R"({{"jsonrpc":"2.0","id":{},"result":{}}})", dump_id(id), dump_json(result));
}

// The error response to a modern request that lacks what each must carry, or nothing.
Reply check_modern(const Json& id, const Json& meta) {
  const Json& requested = member(meta, kVersionKey);
  if (!requested.is_string() || !member(meta, kCapabilitiesKey).is_object()) {
    return malformed(id, kInvalidParams,
                     fmt::format("params._meta needs {} and {}", kVersionKey, kCapabilitiesKey));
  }
  if (requested == revision_name(kModern)) return {};
  const Json data{{"supported", modern_versions()}, {"requested", requested}};
  return error_reply(id, kUnsupportedVersion,
                     "unsupported protocol version; earlier revisions open with initialize",
                     Reply::Kind::kMalformed, &data);
}

}  // namespace

struct Connection::Request {
  const Json& id;
  std::string method;
  const Json& params;
  Revision revision;
};

struct Connection::Call {
  Call(const Request& request, Outlet destination)
      : id(request.id),
        progress_token(member(member(request.params, "_meta"), "progressToken")),
        revision(request.revision),
        outlet(std::move(destination)) {}

  Json id;
  Json progress_token;
  Revision revision;
  Outlet outlet;
  Stop stop;
  std::atomic<bool> cancelled = false;
};

Connection::~Connection() {
  stop_calls(Stop::kServerEnding);
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return unanswered_ == 0; });
}

void Connection::stop_calls(const char* reason) {
  std::unique_lock lock(mutex_);
  const auto calls = calls_;
  lock.unlock();
  for (const auto& [id, call] : calls) stop(*call, reason);
}

void Connection::stop(Call& call, const char* reason) {
  call.stop.raise(reason);
  if (queue_.withdraw(&call))
    finish(call, {.text = "the command did not run: " + call.stop.reason(), .is_error = true});
}

bool Connection::has_calls() {
  const std::lock_guard lock(mutex_);
  return unanswered_ > 0;
}

bool Connection::wait_until_idle(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return idle_.wait_until(lock, deadline, [this] { return unanswered_ == 0; });
}

void Connection::receive(std::string_view text, const Outlet& outlet) {
  Json message;
  try {
    message = parse_message(text);
  } catch (const Error& error) {
    return outlet.respond(malformed(find_id(text), kParseError, error.what()));
  }
  receive_parsed(message, outlet);
}

void Connection::receive_parsed(const Json& message, const Outlet& outlet) {
  if (message.is_array()) return receive_batch(message, outlet);
  receive_one(message, outlet, false);
}

void Connection::receive_batch(const Json& batch, const Outlet& outlet) {
  if (agreed_ != Revision::k20250326 || batch.empty() || batch.size() > kMaxBatch) {
    return outlet.respond(
        malformed(nullptr, kInvalidRequest,
                  fmt::format("a batch needs revision 2025-03-26, and 1 to {} messages", kMaxBatch)));
  }
  struct Collected {
    std::mutex mutex;
    size_t left = 0;
    std::vector<std::string> responses;
  };
  const auto collected = std::make_shared<Collected>();
  collected->left = batch.size();
  const auto collect = [collected, outlet](Reply reply) {
    const std::lock_guard lock(collected->mutex);
    if (!reply.text.empty()) collected->responses.push_back(std::move(reply.text));
    if (--collected->left == 0)
      outlet.respond({collected->responses.empty() ? "" : "[" + join(collected->responses, ",") + "]"});
  };
  for (const Json& message : batch) receive_one(message, {collect, outlet.notify}, true);
}

void Connection::receive_one(const Json& message, const Outlet& outlet, bool in_batch) {
  const Json& id = member(message, "id");
  const Json& params = member(message, "params");
  const std::string method = text_member(message, "method");
  // This server sends no requests, so a response answers nothing.
  if (method.empty() && (message.contains("result") || message.contains("error"))) return outlet.respond({});
  if (text_member(message, "jsonrpc") != "2.0" || method.empty() || (message.contains("id") && !is_id(id))) {
    return outlet.respond(
        malformed(id, kInvalidRequest,
                  R"(a request is an object with "jsonrpc":"2.0", a method, and a string or integer id)"));
  }
  if (!message.contains("id")) {
    if (method == "notifications/cancelled") cancel(params);
    return outlet.respond({});
  }
  if (!params.is_null() && !params.is_object())
    return outlet.respond(malformed(id, kInvalidParams, "params must be an object"));
  if (in_batch && method == "initialize")
    return outlet.respond(malformed(id, kInvalidRequest, "initialize cannot be part of a batch"));

  const bool modern = is_modern(message);
  if (Reply refusal = modern ? check_modern(id, member(params, "_meta")) : Reply(); !refusal.text.empty())
    return outlet.respond(std::move(refusal));
  dispatch({id, method, params, modern ? kModern : agreed_.load()}, outlet);
}

void Connection::dispatch(const Request& request, const Outlet& outlet) {
  const bool modern = request.revision == kModern;
  const auto answer = [&](Json result) {
    outlet.respond({result_response(request.id, request.revision, std::move(result))});
  };
  if (request.method == "tools/call") return call_tool(request, outlet);
  if (request.method == "tools/list") {
    if (!member(request.params, "cursor").is_null()) {
      return outlet.respond(
          error_reply(request.id, kInvalidParams, "unknown cursor: all tools are on one page"));
    }
    const Json list{{"tools", tools_.list(request.revision)}};
    return answer(modern ? cacheable(list) : list);
  }
  if (request.method == "server/discover")
    return answer(cacheable({{"supportedVersions", modern_versions()},
                             {"capabilities", capabilities()},
                             {"instructions", tools_.instructions()}}));
  if (request.method == "ping" && !modern) return answer(Json::object());
  if (request.method == "initialize" && !modern) {
    agreed_ = std::min(find_revision(text_member(request.params, "protocolVersion")).value_or(kLastLegacy),
                       kLastLegacy);
    return answer({{"protocolVersion", revision_name(agreed_)},
                   {"capabilities", capabilities()},
                   {"serverInfo", server_info()},
                   {"instructions", tools_.instructions()}});
  }
  outlet.respond(error_reply(request.id, kUnknownMethod, "unknown method " + quote(request.method),
                             modern ? Reply::Kind::kNotFound : Reply::Kind::kHandled));
}

void Connection::call_tool(const Request& request, const Outlet& outlet) {
  const auto refuse = [&](int code, std::string_view message) {
    outlet.respond(error_reply(request.id, code, message));
  };
  const std::string tool = text_member(request.params, "name");
  const Json& arguments = member(request.params, "arguments");
  if (!arguments.is_null() && !arguments.is_object())
    return refuse(kInvalidParams, "arguments must be an object");
  PreparedCall prepared;
  std::shared_ptr<Call> call;
  try {
    prepared = tools_.prepare(tool, arguments);
    call = std::make_shared<Call>(request, outlet);
  } catch (const Error& error) {
    const Answer answer{.text = error.what(), .is_error = true, .error_code = error.code()};
    return outlet.respond(
        {result_response(request.id, request.revision, tool_result(answer, request.revision)),
         kind_of(answer)});
  }
  if (!prepared)
    return refuse(kInvalidParams,
                  fmt::format("unknown tool {}; tools/list names those that there are", quote(tool)));

  std::unique_lock lock(mutex_);
  const bool unused_id = calls_.emplace(dump_id(request.id), call).second;
  unanswered_ += unused_id ? 1 : 0;
  lock.unlock();
  if (!unused_id) return refuse(kInvalidRequest, "a call with this id is still running");
  const auto lane = tools_.lane_for(tool, arguments);
  std::string refusal;
  try {
    if (queue_.submit(
            call.get(), [this, call, prepared = std::move(prepared)] { run(call, prepared); }, lane))
      return;
    refusal = queue_.busy_message(lane);
  } catch (const Error& error) {
    refusal = fmt::format("the call did not run: {}", error.what());
  }
  finish(*call, {.text = refusal, .is_error = true, .error_code = kServerBusy});
}

void Connection::run(const std::shared_ptr<Call>& call, const PreparedCall& prepared) {
  const auto progress = [&](std::chrono::seconds elapsed) {
    if (!is_id(call->progress_token) || call->cancelled) return;
    std::string params =
        fmt::format(R"("progressToken":{},"progress":{})", dump_id(call->progress_token), elapsed.count());
    if (call->revision >= Revision::k20250326)
      params += fmt::format(R"(,"message":"running for {} s")", elapsed.count());
    call->outlet.notify(R"({"jsonrpc":"2.0","method":"notifications/progress","params":{)" + params + "}}");
  };
  run_call(prepared, {call->stop, progress, [&](const Answer& answer) { finish(*call, answer); }});
}

void Connection::finish(Call& call, const Answer& answer) {
  // The id is free before the client can know that it is.
  std::unique_lock lock(mutex_);
  calls_.erase(dump_id(call.id));
  lock.unlock();
  call.outlet.respond(
      {call.cancelled ? "" : result_response(call.id, call.revision, tool_result(answer, call.revision)),
       kind_of(answer)});
  lock.lock();
  --unanswered_;
  idle_.notify_all();
}

void Connection::cancel(const Json& params) {
  std::unique_lock lock(mutex_);
  const auto found = calls_.find(dump_id(member(params, "requestId")));
  if (found == calls_.end()) return;
  const std::shared_ptr<Call> call = found->second;
  lock.unlock();
  call->cancelled = true;
  stop(*call, Stop::kCancelled);
}

}  // namespace ironctl::mcp
