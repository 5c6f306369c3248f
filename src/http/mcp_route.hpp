#pragma once

#include "http/client.hpp"
#include "mcp/connection.hpp"

namespace ironctl::http {

// Streamable HTTP. A modern request stands alone; a legacy client is known by the session id that it got.
// Among replicas that id has the agreed revision, which is all that another needs to serve the client. A
// cancellation, and the session's end, are then told to them all.
class McpRoute {
 public:
  McpRoute(mcp::CallQueue& queue, Replicas& replicas) : queue_(queue), replicas_(replicas) {}

  Response post(Request& request, const std::shared_ptr<Client>& client);
  Response end_session(Request& request, const std::shared_ptr<Client>& client);
  // Each is still answered.
  void stop_calls();

 private:
  struct Session {
    std::shared_ptr<mcp::Connection> connection;  // null once it has ended, or it would be taken on again
    Clock::time_point last_used;
  };
  // A client that was removed and added again is another.
  using Key = std::pair<std::shared_ptr<Client>, std::string>;

  std::shared_ptr<mcp::Connection> connect(const std::shared_ptr<Client>& client,
                                           mcp::Revision agreed = mcp::kLastLegacy);
  Response open_session(Request& request, Json message, const std::shared_ptr<Client>& client);
  // Returns the one that is there under that key by then.
  std::shared_ptr<mcp::Connection> add_session(const Key& key,
                                               const std::shared_ptr<mcp::Connection>& connection);
  // Null if there is none, and none can be taken on.
  std::shared_ptr<mcp::Connection> find_session(const Key& key);

  mcp::CallQueue& queue_;
  Replicas& replicas_;
  std::atomic<bool> is_ending_ = false;
  std::mutex mutex_;
  std::vector<std::weak_ptr<mcp::Connection>> connections_;
  std::map<Key, Session> sessions_;
};

}  // namespace ironctl::http
