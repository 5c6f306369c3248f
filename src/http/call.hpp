#pragma once

#include <set>

#include "http/message.hpp"
#include "mcp/tools.hpp"

namespace ironctl::http {

class Call;

// The calls of the routes that are not MCP. Any thread may use it.
class Calls {
 public:
  explicit Calls(mcp::CallQueue& queue) : queue_(queue) {}

  // Those that come later too. Each is still answered.
  void stop_all();

 private:
  friend class Call;

  mcp::CallQueue& queue_;
  std::mutex mutex_;
  std::set<Call*> open_;
  bool is_ending_ = false;
};

// One call, as the thread of its request sees it. It is stopped if the client leaves, and when this ends.
class Call {
 public:
  struct Order {
    mcp::PreparedCall prepared;
    mcp::Streams streams;
    mcp::CallQueue::Lane lane = mcp::CallQueue::Lane::kOrdinary;
  };
  // The answer's object as JSON, or why there is none.
  using Outcome = std::variant<std::string, Error>;

  // Throws kServerBusy if the queue is full.
  Call(Calls& calls, int socket, Order order);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  [[nodiscard]] bool is_answered() const { return is_readable(answered_fd()); }
  [[nodiscard]] int answered_fd() const;
  void watch(Poller& poller);
  // Waits for it.
  Outcome outcome();
  // With the status for an Error of this call. `usual` is for one whose code has none.
  [[nodiscard]] Response refusal_for(const Error& error, unsigned usual) const;
  void stop(const char* reason);

 private:
  struct State;

  Calls& calls_;
  int socket_;
  std::shared_ptr<State> state_;
};

// The request's body, which it frees. No body is an empty object. Throws for any other name in it.
Json take_arguments(Request& request, const std::vector<std::string>& known);

}  // namespace ironctl::http
