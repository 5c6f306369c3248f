#pragma once

#include <vector>

#include "http/address.hpp"
#include "http/clients.hpp"
#include "http/throttle.hpp"

namespace ironctl::http {

// Decides who may talk to the server.
class Gate {
 public:
  // With no token, only this user gets in; it throws if the kernel cannot tell who is calling.
  Gate(const Address& address, Clients& clients, Metrics& metrics,
       const std::vector<std::string>& server_names);

  // All that a load balancer's probe must pass. Returns the refusal, if any.
  [[nodiscard]] std::optional<Response> check_user(const Request& request) const;
  // The refusal, or who is calling.
  std::variant<Response, std::shared_ptr<Client>> admit(const Request& request);

 private:
  [[nodiscard]] bool is_known(const std::string& host) const;
  [[nodiscard]] bool is_own_origin(const std::string& origin, const Authority& host) const;
  std::variant<Response, std::shared_ptr<Client>> check_token(const Request& request);

  Clients& clients_;
  Metrics& metrics_;
  Throttle throttle_;
  std::vector<std::string> server_names_;
  bool checks_host_;
};

}  // namespace ironctl::http
