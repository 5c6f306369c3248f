#include "http/service.hpp"

#include <fmt/core.h>

#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "http/gate.hpp"
#include "http/routes.hpp"

namespace ironctl::http {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Anybody may ask for /readyz, and a failing check costs a boot.
constexpr seconds kUnreadyTime{2};
// For a request that is on its way on a connection which has been kept alive.
constexpr seconds kLastRequestTime{1};
constexpr seconds kLastAnswerTime{3};
// A client that is removed loses its sessions even if no request comes.
constexpr seconds kClientsCheckInterval{2};

// A probe needs no token, so it earns no lasting connection.
Response probe_answer(unsigned status, std::string_view line) {
  return {status, fmt::format("{}\n", line), "text/plain; charset=utf-8", {{"Connection", "close"}}};
}

Replicas::Options replica_options(const ServiceOptions& options) {
  return {
      options.peers, options.replica,
      options.server_names.empty() ? "" : Authority::parse(options.server_names[0]).host,
      options.peer_authorities.empty() && options.tls ? options.tls->certificate : options.peer_authorities};
}

class Service {
 public:
  Service(const std::shared_ptr<mcp::Tools>& tools, mcp::CallQueue& queue, SignalReader& signals,
          const ServiceOptions& options, Fd listener)
      : tools_(*tools),
        queue_(queue),
        signals_(signals),
        options_(options),
        replicas_(replica_options(options), ending_),
        clients_({options.token, options.clients_file, options.log}, tools, metrics_, replicas_),
        gate_(options.address, clients_, metrics_, options.server_names),
        routes_(queue, replicas_,
                [this] {
                  return metrics_.exposition(
                      {queue_.load(), tools_.usage(), server_.connections(), replicas_.forwarded()});
                }),
        server_(std::move(listener), options.tls, mcp::kMaxMessage,
                [this](const Request& request) { return receive(request); }) {}

  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  // A call that is slow to end still counts itself here.
  ~Service() {
    for (auto load = queue_.load(); load.running + load.waiting > 0; load = queue_.load()) {
      routes_.stop_calls();
      std::this_thread::sleep_for(milliseconds(10));
    }
  }

  void run() {
    if (wait_for([] { return false; }, Clock::time_point::max()) == SIGTERM) drain();
    draining_ = true;
    ending_.raise();
    routes_.stop_calls();
    wait_for([this] { return is_idle(); }, Clock::now() + kLastAnswerTime);
  }

 private:
  // Serves meanwhile. Returns the signal that cut it short, or 0.
  int wait_for(const std::function<bool()>& done, Clock::time_point deadline) {
    int signal = 0;
    while (signal == 0 && !done() && Clock::now() < deadline) {
      Poller poller;
      server_.watch(poller);
      poller.on_readable(signals_.fd(), [&] { signal = signals_.take().value_or(0); });
      if (!options_.clients_file.empty()) {
        poller.at(next_clients_check_, [this] {
          next_clients_check_ = Clock::now() + kClientsCheckInterval;
          clients_.refresh();
        });
      }
      if (draining_) poller.at(Clock::now() + milliseconds(20), [] {});
      poller.wait();
    }
    return signal;
  }

  bool is_idle() {
    const mcp::CallQueue::Load load = queue_.load();
    return server_.requests_in_flight() + load.running + load.waiting == 0;
  }

  void drain() {
    options_.log("draining: running calls may finish. Send the signal again to kill them");
    const auto began = Clock::now();
    const auto deadline = began + options_.drain_timeout;
    draining_ = true;
    server_.stop_keeping_alive();
    // The delay is for a load balancer to see that /readyz has changed.
    const auto nobody_watches = [this] { return !readiness_asked_ && is_idle(); };
    if (wait_for(nobody_watches, std::min(deadline, began + options_.drain_delay)) != 0) return;
    if (options_.drain_sessions > seconds(0)) tools_.refuse_new_sessions();
    const auto has_no_sessions = [this] { return tools_.usage().used.sessions == 0; };
    if (wait_for(has_no_sessions, std::min(deadline, began + options_.drain_sessions)) != 0) return;
    server_.stop_listening();
    const auto closed = Clock::now();
    const auto drained = [&] {
      if (server_.request_is_due()) return false;
      return (server_.connections() == 0 || Clock::now() - closed > kLastRequestTime) && is_idle();
    };
    wait_for(drained, deadline);
  }

  Reception receive(const Request& request) {
    if (request.path == "/healthz" || request.path == "/readyz") return receive_probe(request);
    auto admitted = gate_.admit(request);
    if (auto* refusal = std::get_if<Response>(&admitted)) return std::move(*refusal);
    return routes_.receive(request, std::get<std::shared_ptr<Client>>(admitted));
  }

  Reception receive_probe(const Request& request) {
    if (auto refusal = gate_.check_user(request)) return std::move(*refusal);
    if (auto refusal = check_method(request, "GET,HEAD")) return std::move(*refusal);
    // A stranger could fill the memory with it.
    if (request.header("transfer-encoding") || request.header("content-length").value_or("0") != "0")
      return error_response(400, request.path + " takes no body");
    return Handling{
        [this](Request& whole) { return whole.path == "/readyz" ? readiness() : probe_answer(200, "ok"); }};
  }

  Response readiness() {
    readiness_asked_ = true;
    if (draining_) return probe_answer(503, "draining");
    const std::lock_guard lock(readiness_mutex_);
    try {
      if (Clock::now() >= unready_until_) {
        tools_.check_ready();
        unready_reason_.clear();
        return probe_answer(200, "ready");
      }
    } catch (const Error& error) {
      log(LogLevel::kDebug, "/readyz answers 503", error);
      unready_until_ = Clock::now() + kUnreadyTime;
      if (std::exchange(unready_reason_, error.what()).empty()) options_.log("not ready: " + unready_reason_);
    }
    return probe_answer(503, "no sandbox can start. The server's log says why");
  }

  mcp::Tools& tools_;
  mcp::CallQueue& queue_;
  SignalReader& signals_;
  const ServiceOptions& options_;
  Event ending_;
  Metrics metrics_;
  Replicas replicas_;
  Clients clients_;
  Gate gate_;
  Routes routes_;
  Clock::time_point next_clients_check_;
  std::atomic<bool> draining_ = false;
  std::atomic<bool> readiness_asked_ = false;
  std::mutex readiness_mutex_;
  Clock::time_point unready_until_;
  std::string unready_reason_;
  // Last, as its threads use all the others.
  Server server_;
};

}  // namespace

void serve(const std::shared_ptr<mcp::Tools>& tools, mcp::CallQueue& queue, SignalReader& signals,
           const ServiceOptions& options) {
  Fd listener = options.address.listen();
  const Address address = Address::of_listener(listener);
  Service service(tools, queue, signals, options, std::move(listener));
  options.log(fmt::format("serving MCP at {}://{}/mcp, to {}", options.tls ? "https" : "http", address.text(),
                          !options.clients_file.empty() ? "those who have a token"
                          : options.token.empty()       ? "this user alone"
                                                        : "those who have the token"));
  if (options.relays) options.log("no command runs here: each is sent on to the control plane");
  if (!options.tls && !address.is_loopback())
    options.log("the token and the commands cross the network unencrypted. Prefer --tls-cert and --tls-key");
  service.run();
}

}  // namespace ironctl::http
