#pragma once

#include <atomic>
#include <memory>

#include "http/message.hpp"
#include "http/peers.hpp"

struct MHD_Daemon;

namespace ironctl::http {

// Both in PEM.
struct TlsIdentity {
  std::string certificate;
  std::string key;
};

// HTTP/1.1 through libmicrohttpd, with a thread for each connection and a bound on all that a client sends.
class Server {
 public:
  // It sees a request before its body is read. It and its Handling run on the connection's thread, and may
  // wait.
  using Handler = std::function<Reception(const Request&)>;

  Server(Fd listener, std::optional<TlsIdentity> tls, size_t max_body, Handler handler);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Cuts the connections, and waits for their threads.
  ~Server();

  // Takes new connections, and ends slow ones.
  void watch(Poller& poller);
  // Each response from now on closes its connection.
  void stop_keeping_alive() { keeps_alive_ = false; }
  // Loses no connection that has been made.
  void stop_listening();

  [[nodiscard]] size_t connections() { return peers_.count(); }
  [[nodiscard]] size_t requests_in_flight() { return peers_.count(true); }
  [[nodiscard]] bool request_is_due() { return peers_.request_is_due(); }

 private:
  class BodyCharge;
  class Exchange;
  struct Callbacks;

  bool accept_one();

  Fd listener_;
  std::optional<TlsIdentity> tls_;
  size_t max_body_;
  Handler handler_;
  Peers peers_;
  // Shared, as a call can hold its charge for longer than the server lasts.
  std::shared_ptr<std::atomic<size_t>> body_bytes_held_ = std::make_shared<std::atomic<size_t>>(0);
  std::atomic<bool> keeps_alive_ = true;
  Clock::time_point accept_after_;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace ironctl::http
