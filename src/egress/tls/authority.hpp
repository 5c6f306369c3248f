#pragma once

#include <mutex>

#include "egress/tls/openssl.hpp"
#include "policy/host_rule.hpp"

namespace ironctl::tls {

// One sandbox's certificate authority. Its key is never written anywhere. Any thread may use it.
class Authority {
 public:
  Authority();

  [[nodiscard]] std::string certificate_pem() const;
  // The server's end for a client that means to reach `target`. Each gets a new certificate, so none expires
  // however long the sandbox lasts.
  [[nodiscard]] Session impersonate(const Endpoint& target) const;

 private:
  Key key_;
  Key leaf_key_;
  Certificate certificate_;
  Context context_;
};

// Checks real servers against the user's roots. Any thread may use it.
class Verifier {
 public:
  explicit Verifier(std::string roots_pem) : roots_pem_(std::move(roots_pem)) {}

  // A client's end, whose handshake fails unless the server proves to be `target`.
  [[nodiscard]] Session connect(const Endpoint& target);

 private:
  void load_roots();

  std::string roots_pem_;
  // Reading them takes as long as a boot, and many commands connect to nothing.
  std::once_flag loaded_;
  Context context_;
};

}  // namespace ironctl::tls
