#include "http/exec_route.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "mcp/tool_arguments.hpp"
#include "sandbox/result.hpp"

namespace ironctl::http {
namespace {

struct Call {
  Event stop;
  Event answered;
  std::mutex mutex;
  Response response;
};

Json read_arguments(const Request& request) {
  Json arguments = parse_json(request.body);
  if (!arguments.is_object()) throw Error(R"(the body must be an object, as in {"command": "echo hi"})");
  mcp::require_known_arguments(arguments, {"command", "image", "timeout_seconds", "stdin"});
  // Clients in some languages cannot leave a number out.
  if (member(arguments, "timeout_seconds") == 0) arguments.erase("timeout_seconds");
  return arguments;
}

Response response_for(const mcp::Answer& answer, const std::string& image) {
  if (answer.structured != nullptr) return {200, dump_json(*answer.structured) + "\n"};
  if (answer.error_code == kServerBusy) return error_response(429, answer.text);
  if (answer.error_code == kFateUnknown) return error_response(502, answer.text);
  return {200, dump_json({{"exit_code", kExitFailure},
                          {"stdout", ""},
                          {"stderr", ""},
                          {"image", image},
                          {"containment", ""},
                          {"launch_error", answer.text}}) +
                   "\n"};
}

}  // namespace

Response serve_exec(const Request& request, mcp::Tools& tools, mcp::CallQueue& queue, const Event& ending) {
  mcp::PreparedCall prepared;
  std::string image;
  try {
    const Json arguments = read_arguments(request);
    prepared = tools.prepare("sandbox_exec", arguments);
    image = text_member(arguments, "image");
  } catch (const Error& error) {
    return error_response(400, error.what());
  }

  const auto call = std::make_shared<Call>();
  const auto job = [call, prepared = std::move(prepared), image] {
    const auto answer = [&](const mcp::Answer& given) {
      const std::lock_guard lock(call->mutex);
      call->response = response_for(given, image);
      call->answered.raise();
    };
    mcp::run_call(prepared, {call->stop, [](std::chrono::seconds /*elapsed*/) {}, answer});
  };
  try {
    if (!queue.submit(call.get(), job)) return error_response(429, queue.busy_message());
  } catch (const Error& error) {
    return error_response(429, error.within("the command did not run").what());
  }

  while (!call->answered.raised() && !call->stop.raised()) {
    Poller poller;
    poller.on_readable(call->answered.fd(), [] {});
    poller.on_end_of_input(request.socket, [&] { call->stop.raise(); });
    poller.on_readable(ending.fd(), [&] { call->stop.raise(); });
    poller.wait();
  }
  if (queue.withdraw(call.get())) return error_response(503, "the command did not run: the server is ending");
  is_readable(call->answered.fd(), -1);
  const std::lock_guard lock(call->mutex);
  return std::move(call->response);
}

}  // namespace ironctl::http
