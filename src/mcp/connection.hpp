#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "mcp/call_queue.hpp"
#include "mcp/json_rpc.hpp"
#include "mcp/tools.hpp"

namespace ironctl::mcp {

// Where the messages that one incoming message causes go. Both may be called from any thread.
struct Outlet {
  std::function<void(Reply)> respond;  // called once
  std::function<void(std::string)> notify;
};

// The protocol as one client sees it, whatever the transport: JSON-RPC, both eras, calls in flight.
class Connection {
 public:
  // `agreed` is for a client that has had its handshake elsewhere.
  Connection(Tools& tools, CallQueue& queue, Revision agreed = kLastLegacy)
      : tools_(tools), queue_(queue), agreed_(agreed) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  // Stops the calls, and waits for their answers.
  ~Connection();

  // Never waits for a tool.
  void receive(std::string_view text, const Outlet& outlet);
  // For what parse_message() gave.
  void receive_parsed(const Json& message, const Outlet& outlet);
  // Each is still answered, as killed or as not run.
  void stop_calls(const char* reason);
  [[nodiscard]] bool has_calls();
  [[nodiscard]] Revision revision() const { return agreed_; }
  // False if calls are still in flight at the deadline.
  bool wait_until_idle(Clock::time_point deadline);

 private:
  struct Request;
  struct Call;

  void receive_batch(const Json& batch, const Outlet& outlet);
  void receive_one(const Json& message, const Outlet& outlet, bool in_batch);
  void dispatch(const Request& request, const Outlet& outlet);
  void call_tool(const Request& request, const Outlet& outlet);
  void run(const std::shared_ptr<Call>& call, const PreparedCall& prepared);
  void finish(Call& call, const Answer& answer);
  void stop(Call& call, const char* reason);
  void cancel(const Json& params);

  Tools& tools_;
  CallQueue& queue_;
  std::atomic<Revision> agreed_;
  std::mutex mutex_;
  std::condition_variable idle_;
  std::map<std::string, std::shared_ptr<Call>> calls_;  // by the JSON text of their ids
  size_t unanswered_ = 0;
};

}  // namespace ironctl::mcp
