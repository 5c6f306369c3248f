#pragma once

#include "base/text.hpp"
#include "http/client.hpp"
#include "mcp/connection.hpp"

namespace ironctl::http {

// Streamable HTTP. A modern request stands alone; a legacy client is known by the session id that it got.
// Among replicas that id names the one that made it, where its calls meet their cancellations. It also has
// the agreed revision, so any replica can take the client on once that one has gone.
class McpRoute {
 public:
  McpRoute(mcp::CallQueue& queue, Replicas& replicas) : queue_(queue), replicas_(replicas) {}

  Response post(Request& request, const std::shared_ptr<Client>& client);
  Response end_session(Request& request, const std::shared_ptr<Client>& client);
  // From now on, other replicas keep the calls that they would have sent here.
  void drain() { draining_ = true; }
  // Each is still answered.
  void stop_calls();

 private:
  struct Session {
    std::shared_ptr<mcp::Connection> connection;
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
  // Nothing if it is for this replica to answer.
  std::optional<Response> relay_to_maker(Request& request);

  mcp::CallQueue& queue_;
  Replicas& replicas_;
  const std::string boot_ = random_hex(4);
  std::atomic<bool> draining_ = false;
  std::mutex mutex_;
  std::vector<std::weak_ptr<mcp::Connection>> connections_;
  std::map<Key, Session> sessions_;
};

}  // namespace ironctl::http
