#pragma once

#include "egress/tls/authority.hpp"
#include "egress/tls/tls_end.hpp"
#include "egress/tls/vault.hpp"

namespace ironctl::tls {

// What all connections of the helper share.
struct Workshop {
  const EgressRules& rules;
  const Authority& authority;
  Verifier& verifier;
  Vault& vault;
};

// The Filter for one connection to a host that is inspected. It reads HTTP, within TLS or not. Any other
// protocol, such as SSH, passes unread and with no secret, unless the host is narrowed to some URLs.
class Intercepted {
 public:
  Intercepted(const Workshop& workshop, interception::Handover handover,
              std::function<void(const Traffic&)> report);
  void advance(Side& client, Side& server);

 private:
  enum class Protocol { kUnknown, kHttp, kTls, kOther };

  [[nodiscard]] static Protocol recognise(const Side& client, const Side& server);
  void begin(Protocol protocol);
  void advance_tls(Side& client, Side& server);
  bool hear_client(Side& client);
  bool hear_server(Side& server);

  const Workshop& workshop_;
  interception::Handover handover_;
  Inspection inspection_;
  Protocol protocol_ = Protocol::kUnknown;
  std::optional<Conversation> conversation_;
  std::optional<TlsEnd> client_end_;
  std::optional<TlsEnd> server_end_;
  // Why the server is not to be trusted. The client is told in answer to its first request.
  std::string distrust_;
};

}  // namespace ironctl::tls
