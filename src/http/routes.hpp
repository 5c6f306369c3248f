#pragma once

#include "http/call.hpp"
#include "http/mcp_route.hpp"

namespace ironctl::http {

// All that a client can ask for, as docs/openapi.json has it. Any thread may use it.
class Routes {
 public:
  Routes(mcp::CallQueue& queue, Replicas& replicas, std::function<std::string()> metrics)
      : replicas_(replicas), metrics_(std::move(metrics)), calls_(queue), mcp_(queue, replicas) {}

  Reception receive(const Request& request, const std::shared_ptr<Client>& client);
  // Each is still answered, and later ones do not run.
  void stop_calls();

 private:
  // `session` is the handle in the path, if any.
  Handling handle(std::string_view route, const Request& request, const std::shared_ptr<Client>& client,
                  const std::string& session);

  Replicas& replicas_;
  std::function<std::string()> metrics_;
  std::atomic<bool> is_ending_ = false;
  Calls calls_;
  McpRoute mcp_;
};

// The refusal of any other method than these, which have commas between them.
std::optional<Response> check_method(const Request& request, std::string_view methods);

}  // namespace ironctl::http
