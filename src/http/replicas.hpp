#pragma once

#include <deque>

#include "http/control_plane.hpp"
#include "http/message.hpp"

namespace ironctl::http {

// The replicas of one service. A handle gives only a number, and the operator's list says where that is.
// Any thread may use it.
class Replicas {
 public:
  struct Options {
    std::vector<std::string> urls;  // empty for a server that stands alone
    size_t own = 0;
    std::string name;         // that they all go by, if any
    std::string authorities;  // in PEM
  };

  // A request that is under way is given up on `ending`.
  Replicas(const Options& options, const Event& ending);

  [[nodiscard]] bool stands_alone() const { return upstreams_.empty(); }
  // The other replica that has this session, if another has.
  [[nodiscard]] std::optional<size_t> holder_of(std::string_view handle) const;
  [[nodiscard]] uint64_t forwarded() const { return forwarded_; }

  // The refusal of a request that a replica has meant for another. So none goes round in circles.
  [[nodiscard]] std::optional<Response> check_destination(const Request& request) const;

  mcp::PreparedCall prepare_call(size_t replica, std::string_view tool, const Json& arguments,
                                 const std::string& token);
  // Passes the request on as its body comes. Its serve() throws kUnreachable if the replica has not taken
  // the request, and kFateUnknown if it may have.
  Handling relay(size_t replica, const Request& request);
  // Sends the request with this body to every other replica that can be reached, unless it has come from one.
  // It must be harmless to repeat.
  void tell_all(const Request& request, const std::string& body);

 private:
  ControlPlane plane_for(size_t replica, const std::string& token);

  std::deque<Upstream> upstreams_;
  size_t own_;
  const Event& ending_;
  std::atomic<uint64_t> forwarded_ = 0;
};

}  // namespace ironctl::http
