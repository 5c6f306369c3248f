#include "http/call.hpp"

#include <nlohmann/json.hpp>

#include "mcp/tool_arguments.hpp"

namespace ironctl::http {

// Shared with the worker, which cleans up after the answer.
struct Call::State {
  mcp::Stop stop;
  mcp::Streams streams;
  Event answered;
  std::mutex mutex;
  Outcome outcome;

  void finish(Outcome given) {
    const std::lock_guard lock(mutex);
    outcome = std::move(given);
    streams = {};
    answered.raise();
  }
};

void Calls::stop_all() {
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  for (Call* call : open_) call->stop(mcp::Stop::kServerEnding);
}

Call::Call(Calls& calls, int socket, Order order)
    : calls_(calls), socket_(socket), state_(std::make_shared<State>()) {
  state_->streams = std::move(order.streams);
  auto job = [state = state_, prepared = std::move(order.prepared)] {
    const auto answer = [&](const mcp::Answer& given) {
      state->finish(given.structured != nullptr ? Outcome(dump_json(*given.structured))
                                                : Error(given.text, given.error_code));
    };
    mcp::run_call(prepared, {state->stop, [](std::chrono::seconds /*elapsed*/) {}, answer, &state->streams});
  };
  const std::lock_guard lock(calls.mutex_);
  if (calls.is_ending_) state_->stop.raise(mcp::Stop::kServerEnding);
  try {
    if (!calls.queue_.submit(state_.get(), std::move(job), order.lane))
      throw Error(calls.queue_.busy_message(order.lane));
  } catch (const Error& error) {
    throw Error(error.within("the command did not run").what(), mcp::kServerBusy);
  }
  calls.open_.insert(this);
}

Call::~Call() {
  const std::lock_guard lock(calls_.mutex_);
  calls_.open_.erase(this);
  stop(mcp::Stop::kClientLeft);
}

void Call::stop(const char* reason) {
  state_->stop.raise(reason);
  if (calls_.queue_.withdraw(state_.get()))
    state_->finish(Error("the command did not run: " + state_->stop.reason(), ECANCELED));
}

int Call::answered_fd() const {
  return state_->answered.fd();
}

void Call::watch(Poller& poller) {
  if (!state_->stop.raised()) poller.on_end_of_input(socket_, [this] { stop(mcp::Stop::kClientLeft); });
}

Call::Outcome Call::outcome() {
  while (!is_answered()) {
    Poller poller;
    poller.wake_on(answered_fd());
    watch(poller);
    poller.wait();
  }
  const std::lock_guard lock(state_->mutex);
  return state_->outcome;
}

Response Call::refusal_for(const Error& error, unsigned usual) const {
  if (error.code() != ECANCELED || !state_->stop.raised()) return error_response(error, usual);
  return error_response(state_->stop.reason() == mcp::Stop::kServerEnding ? 503 : 400, error.what());
}

Json take_arguments(Request& request, const std::vector<std::string>& known) {
  const std::string body = std::exchange(request.body, {});
  Json arguments = body.empty() ? Json::object() : parse_json(body);
  if (!arguments.is_object()) throw Error("the body must be a JSON object");
  mcp::require_known_arguments(arguments, known);
  return arguments;
}

}  // namespace ironctl::http
