#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "egress/grants.hpp"
#include "egress/interception.hpp"

namespace ironctl {

// What the connections of one sandbox share, each of which has a thread. Those may outlive the sandbox, by as
// long as a name lookup takes.
class ProxyContext {
 public:
  struct Dial {
    uint16_t port;
    Fd socket;
    std::shared_ptr<std::atomic<bool>> was_reset;
  };

  // Set before the first connection.
  EgressRules policy_rules;
  std::shared_ptr<Grants> grants;  // null if the sandbox takes none
  std::unique_ptr<Interceptor> interceptor;

  // With what has been granted by now.
  [[nodiscard]] EgressRules rules() const;

  void record(const Traffic& news);
  Traffic take_traffic();

  // A connection to a port of the sandbox's own loopback. Empty if nothing listens there. It blocks, so it is
  // not for the sandbox's thread. Setting `was_reset` makes its close a reset.
  Fd connect_in_guest(uint16_t port, const std::shared_ptr<std::atomic<bool>>& was_reset = nullptr);
  // For the sandbox's thread: readable when there are dials to take.
  [[nodiscard]] int dials_fd() const { return dial_wanted_.fd(); }
  std::vector<Dial> take_dials();
  // The sandbox has ended, and answers no more dials.
  void close();

  std::atomic<size_t> open_connections = 0;
  // Those of them whose server has not yet been sent the end of what the client wrote.
  std::atomic<size_t> sending_connections = 0;

 private:
  std::mutex mutex_;
  Traffic traffic_;
  std::vector<Dial> dials_;
  Event dial_wanted_;
  bool closed_ = false;
};

// The sandbox's end of one connection, which counts as open while this lives.
class GuestClient {
 public:
  GuestClient(std::shared_ptr<ProxyContext> context, Fd socket);
  GuestClient(const GuestClient&) = delete;
  GuestClient& operator=(const GuestClient&) = delete;
  ~GuestClient();

  [[nodiscard]] ProxyContext& context() const { return *context_; }
  [[nodiscard]] const Fd& socket() const { return socket_; }
  // As the function of that name.
  Closing carry(const Fd& server, std::string_view first, const Filter& filter, const Watcher& watcher = {});
  // Nobody need wait for what it has written.
  void stop_sending();

 private:
  std::shared_ptr<ProxyContext> context_;
  Fd socket_;
  bool sending_ = true;
};

}  // namespace ironctl
