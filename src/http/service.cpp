#include "http/service.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "http/exec_route.hpp"
#include "http/gate.hpp"
#include "http/mcp_route.hpp"
#include "http/metrics.hpp"

namespace ironctl::http {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Anybody may ask for /readyz, and a failing check costs a boot.
constexpr seconds kUnreadyTime{2};
// For a request that is on its way on a connection which has been kept alive.
constexpr seconds kLastRequestTime{1};
constexpr seconds kLastAnswerTime{3};

// A probe needs no token, so it earns no lasting connection.
Response probe_answer(unsigned status, std::string_view line) {
  return {status, fmt::format("{}\n", line), "text/plain; charset=utf-8", {{"Connection", "close"}}};
}

class Service {
 public:
  Service(mcp::Tools& tools, mcp::CallQueue& queue, SignalReader& signals, const ServiceOptions& options,
          Fd listener)
      : tools_(tools),
        queue_(queue),
        signals_(signals),
        options_(options),
        gate_(options.address, options.token, options.server_names),
        metered_(tools),
        mcp_(metered_, queue),
        server_(std::move(listener), options.tls, mcp::kMaxMessage,
                {.screen = [this](const Request& request) { return screen(request); },
                 .serve = [this](const Request& request) { return route(request); }}) {}

  void run() {
    if (wait_for([] { return false; }, Clock::time_point::max()) == SIGTERM) drain();
    draining_ = true;
    ending_.raise();
    mcp_.stop_calls();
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
    const auto deadline = Clock::now() + options_.drain_timeout;
    draining_ = true;
    server_.stop_keeping_alive();
    // The delay is for a load balancer to see that /readyz has changed.
    const auto nobody_watches = [this] { return !readiness_asked_ && is_idle(); };
    if (wait_for(nobody_watches, std::min(deadline, Clock::now() + options_.drain_delay)) != 0) return;
    server_.stop_listening();
    const auto closed = Clock::now();
    const auto drained = [&] {
      if (server_.request_is_due()) return false;
      return (server_.connections() == 0 || Clock::now() - closed > kLastRequestTime) && is_idle();
    };
    wait_for(drained, deadline);
  }

  [[nodiscard]] std::optional<Response> screen(const Request& request) const {
    const std::string& path = request.path;
    const bool is_probe = path == "/healthz" || path == "/readyz";
    if (auto refusal = is_probe ? gate_.check_user(request) : gate_.check_all(request)) return refusal;
    std::vector<std::string> methods;
    if (is_probe || path == "/metrics") methods = {"GET", "HEAD"};
    if (path == "/" || path == "/mcp" || path == "/mcp/") methods = {"POST", "DELETE"};
    if (path == kExecPath) methods = {"POST"};
    if (methods.empty())
      return error_response(404, fmt::format("nothing is at {}. MCP is at /mcp", quote(path)));
    if (std::find(methods.begin(), methods.end(), request.method) == methods.end()) {
      Response refusal = error_response(405, fmt::format("{} takes {}", path, join(methods, " and ")));
      refusal.headers["Allow"] = join(methods, ", ");
      return refusal;
    }
    // Before any body, which a stranger could fill the memory with.
    if (is_probe &&
        (request.header("transfer-encoding") || request.header("content-length").value_or("0") != "0"))
      return error_response(400, path + " takes no body");
    return std::nullopt;
  }

  Response route(const Request& request) {
    if (request.path == "/healthz") return probe_answer(200, "ok");
    if (request.path == "/readyz") return readiness();
    if (request.path == "/metrics") {
      return {200, metered_.exposition(queue_.load(), server_.connections()),
              "text/plain; version=0.0.4; charset=utf-8"};
    }
    if (ending_.raised()) return error_response(503, "the command did not run: the server is ending");
    if (request.path == kExecPath) return serve_exec(request, metered_, queue_, ending_);
    return request.method == "DELETE" ? mcp_.end_session(request) : mcp_.post(request);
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
  Gate gate_;
  MeteredTools metered_;
  McpRoute mcp_;
  std::atomic<bool> draining_ = false;
  std::atomic<bool> readiness_asked_ = false;
  Event ending_;
  std::mutex readiness_mutex_;
  Clock::time_point unready_until_;
  std::string unready_reason_;
  // Last, as its threads use all the others.
  Server server_;
};

}  // namespace

void serve(mcp::Tools& tools, mcp::CallQueue& queue, SignalReader& signals, const ServiceOptions& options) {
  Fd listener = options.address.listen();
  const Address address = Address::of_listener(listener);
  Service service(tools, queue, signals, options, std::move(listener));
  options.log(fmt::format("serving MCP at {}://{}/mcp, to {}", options.tls ? "https" : "http", address.text(),
                          options.token.empty() ? "this user alone" : "those who have the token"));
  if (options.relays) options.log("no command runs here: each is sent on to the control plane");
  if (!options.tls && !address.is_loopback())
    options.log("the token and the commands cross the network unencrypted. Prefer --tls-cert and --tls-key");
  service.run();
}

}  // namespace ironctl::http
