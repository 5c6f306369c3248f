#pragma once

#include <memory>
#include <string>

#include "egress/rules.hpp"

namespace ironctl {

// One request to the proxy, read with Boost.Beast. It is written out again from what was understood, so that
// no second request can ride along behind it.
class ProxyRequest {
 public:
  ProxyRequest();
  ProxyRequest(const ProxyRequest&) = delete;
  ProxyRequest& operator=(const ProxyRequest&) = delete;
  ~ProxyRequest();

  // True once the head is whole. Throws for anything but CONNECT or an absolute http:// address.
  bool read_head(std::string_view bytes);

  [[nodiscard]] const Endpoint& target() const { return target_; }
  [[nodiscard]] bool is_tunnel() const { return tunnel_; }
  // What a tunnel's client sent after the head.
  std::string take_unread() { return std::move(unread_); }

  [[nodiscard]] std::string head_for(const Upstream* upstream) const;
  // The part of the body that these bytes complete. Whatever follows the body is dropped.
  std::string body_from(std::string_view bytes);

 private:
  struct Parser;

  std::unique_ptr<Parser> parser_;
  std::string unread_;
  Endpoint target_;
  std::string authority_;
  std::string path_;
  bool tunnel_ = false;
};

// Of a whole response head.
unsigned response_status(std::string_view head);

}  // namespace ironctl
