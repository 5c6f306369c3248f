#pragma once

#include "egress/carry.hpp"
#include "egress/tls/openssl.hpp"

namespace ironctl::tls {

// One end of a TLS connection, between the bytes of a socket and the plain ones. It does no I/O, and keeps
// nothing back: all that can be decrypted or encrypted is, so no data waits unseen in a buffer.
class TlsEnd {
 public:
  explicit TlsEnd(Session session);

  Side plain;

  // Each returns whether it moved anything, and throws with the reason if TLS fails.
  bool decrypt(Side& wire);
  // Without `notify`, an end is sent as a bare close.
  bool encrypt(Side& wire, bool notify);

  [[nodiscard]] bool is_established() const { return established_; }
  // Whether the peer closed without saying so in TLS, after which its client cannot be sure that it has all.
  [[nodiscard]] bool ended_bare() const { return ended_bare_; }

 private:
  void flush(Side& wire);

  Session session_;
  bool established_ = false;
  bool ended_bare_ = false;
};

}  // namespace ironctl::tls
