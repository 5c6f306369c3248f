#pragma once

#include "egress/carry.hpp"
#include "egress/rules.hpp"
#include "egress/traffic.hpp"

// What a sandbox's owner and its helper, ironctl-tls, say to each other. Both are one build.
//
// The helper's stdin is a socket. It gets Orders there, and answers with Readiness. After that, each byte
// brings three descriptors: a client, a server that has been checked and connected to, and a channel. On the
// channel it gets a Handover, and sends Reports, each of which is acknowledged by an empty message.
namespace ironctl::interception {

struct Orders {
  EgressRules rules;
  std::vector<Secret> secrets;
  // The PATH for a secret's command.
  std::string search_path;
  // The variables of the sandbox, in which no secret may be.
  std::map<std::string, std::string> environment;
  // By which servers are verified.
  std::string roots;

  void visit(auto& field) { field(rules, secrets, search_path, environment, roots); }
};

struct Readiness {
  std::string failure;
  std::string authority;  // its certificate, in PEM
  std::map<std::string, std::string> placeholders;

  void visit(auto& field) { field(failure, authority, placeholders); }
};

struct Handover {
  Endpoint target;
  std::string first;  // what the client has sent so far
  // Set if the client is known to speak plain HTTP. Otherwise this is a tunnel, and its first bytes tell.
  bool is_http = false;
  bool one_request = false;
  std::optional<Upstream> upstream;
  bool narrowed = false;

  void visit(auto& field) { field(target, first, is_http, one_request, upstream, narrowed); }
};

struct Report {
  std::map<std::string, std::string> refused;
  std::vector<std::string> notes;
  std::optional<Closing> closing;  // in the last one

  void visit(auto& field) { field(refused, notes, closing); }
};

using Sockets = std::array<Fd, 3>;

void send_sockets(const Fd& control, const std::array<int, 3>& sockets);
// Nothing once the owner has gone.
std::optional<Sockets> receive_sockets(const Fd& control);

}  // namespace ironctl::interception

namespace ironctl {

// The helper process that ends TLS for one sandbox. The key of the sandbox's certificate authority exists
// only there, and so does a secret from a file or a command. It ends with its owner.
class Interceptor {
 public:
  // Returns while the helper is starting.
  explicit Interceptor(const interception::Orders& orders);
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;
  ~Interceptor();

  // Once, before carry(). Throws if a secret cannot be read.
  interception::Readiness await_readiness();
  // Blocks until the helper has carried the connection to its end. Any thread may call it.
  Closing carry(const Fd& client, const Fd& server, const interception::Handover& handover,
                const std::function<void(const Traffic&)>& report) const;
  void kill() const;

 private:
  Fd control_;
  pid_t process_ = 0;
};

}  // namespace ironctl
