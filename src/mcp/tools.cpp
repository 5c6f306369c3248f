#include "mcp/tools.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "sandbox/result.hpp"

namespace ironctl::mcp {

void Stop::raise(const char* reason) {
  const char* none = nullptr;
  if (reason_.compare_exchange_strong(none, reason)) event_.raise();
}

void CallContext::answer_with_object(const Json& object) const {
  answer({dump_json(object), &object});
}

void CallContext::answer_with(const Result& result) const {
  const Json structured = result.to_json();
  answer({result.to_text(), &structured, !result.ended_by_itself()});
}

void run_call(const PreparedCall& call, const CallContext& context) {
  bool answered = false;
  const auto answer_once = [&](const Answer& answer) {
    if (!std::exchange(answered, true)) context.answer(answer);
  };
  try {
    if (context.stop.raised()) throw Error("the command did not run: " + context.stop.reason(), ECANCELED);
    call({context.stop, context.progress, answer_once, context.streams});
  } catch (const Error& error) {
    answer_once({.text = error.what(), .is_error = true, .error_code = error.code()});
  } catch (const std::exception& error) {
    answer_once({.text = error.what(), .is_error = true});
  }
}

CallQueue::Lane Tools::lane_for(std::string_view tool, const Json& /*arguments*/) const {
  return tool == "sandbox_stop" ? CallQueue::Lane::kStop : CallQueue::Lane::kOrdinary;
}

PreparedCall Tools::prepare_transfer(const std::string& /*session*/,
                                     const std::vector<std::string>& /*words*/) {
  throw Error("this server runs no sandboxes itself, and so moves no files");
}

std::shared_ptr<Tools> Tools::for_client(const Tenant& /*tenant*/) {
  throw Error("this server runs no sandboxes itself, and so cannot keep clients apart");
}

}  // namespace ironctl::mcp
