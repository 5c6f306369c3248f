#include "egress/tls/authority.hpp"

#include <openssl/pem.h>
#include <openssl/rand.h>

#include "base/text.hpp"
#include "egress/rules.hpp"

namespace ironctl::tls {
namespace {

constexpr long kDay = 24L * 3600;
// HTTP/2 is not offered, and clients fall back.
constexpr std::array<unsigned char, 9> kProtocols{8, 'h', 't', 't', 'p', '/', '1', '.', '1'};

Key make_key() {
  return Key(must(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")));
}

Context make_context(const SSL_METHOD* method) {
  Context context(must(SSL_CTX_new(method)));
  must(SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION));
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

struct Profile {
  std::string name;
  long days;
  std::vector<std::pair<int, std::string>> extensions;
};

// With no `issuer`, it is its own.
Certificate issue(const Profile& profile, EVP_PKEY* key, X509* issuer, EVP_PKEY* issuer_key) {
  Certificate certificate(must(X509_new()));
  X509* made = certificate.get();
  if (issuer == nullptr) issuer = made;
  uint64_t serial = 0;
  must(RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1);
  must(ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1));
  must(X509_set_version(made, X509_VERSION_3));
  // A day early, for a clock that has been set back.
  must(X509_gmtime_adj(X509_getm_notBefore(made), -kDay));
  must(X509_gmtime_adj(X509_getm_notAfter(made), profile.days * kDay));
  must(X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                  reinterpret_cast<const unsigned char*>(profile.name.c_str()), -1, -1, 0));
  must(X509_set_issuer_name(made, X509_get_subject_name(issuer)));
  must(X509_set_pubkey(made, key));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  // Strict verifiers, such as Python 3.13's, want both identifiers.
  auto extensions = profile.extensions;
  extensions.insert(extensions.end(),
                    {{NID_subject_key_identifier, "hash"}, {NID_authority_key_identifier, "keyid:always"}});
  for (const auto& [kind, value] : extensions) {
    const Extension extension(must(X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str())));
    must(X509_add_ext(made, extension.get(), -1));
  }
  must(X509_sign(made, issuer_key, EVP_sha256()));
  return certificate;
}

int choose_protocol(SSL* /*session*/, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned offered_size, void* /*data*/) {
  return SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, kProtocols.data(),
                               kProtocols.size(), offered, offered_size) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

Authority::Authority()
    : key_(make_key()),
      leaf_key_(make_key()),
      certificate_(issue({"ironctl sandbox authority " + random_hex(4),
                          3650,
                          {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                           {NID_key_usage, "critical,keyCertSign,cRLSign"}}},
                         key_.get(), nullptr, key_.get())),
      context_(make_context(TLS_server_method())) {
  must(SSL_CTX_set_num_tickets(context_.get(), 0));
  SSL_CTX_set_alpn_select_cb(context_.get(), choose_protocol, nullptr);
}

std::string Authority::certificate_pem() const {
  const Bio text(must(BIO_new(BIO_s_mem())));
  must(PEM_write_bio_X509(text.get(), certificate_.get()));
  char* data = nullptr;
  const long size = BIO_get_mem_data(text.get(), &data);
  return {data, static_cast<size_t>(size)};
}

Session Authority::impersonate(const Endpoint& target) const {
  std::string names = (target.address ? "IP:" : "DNS:") + target.host;
  // A client may have come to that port by any of them.
  if (names_loopback(target)) names += ",DNS:localhost,IP:127.0.0.1,IP:::1";
  constexpr size_t kLongestCommonName = 64;
  const Certificate leaf = issue({target.host.substr(0, kLongestCommonName),
                                  30,
                                  {{NID_basic_constraints, "critical,CA:FALSE"},
                                   {NID_key_usage, "critical,digitalSignature"},
                                   {NID_ext_key_usage, "serverAuth"},
                                   {NID_subject_alt_name, names}}},
                                 leaf_key_.get(), certificate_.get(), key_.get());
  Session session(must(SSL_new(context_.get())));
  must(SSL_use_cert_and_key(session.get(), leaf.get(), leaf_key_.get(), nullptr, 1));
  SSL_set_accept_state(session.get());
  return session;
}

void Verifier::load_roots() {
  context_ = make_context(TLS_client_method());
  SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
  must(SSL_CTX_set_alpn_protos(context_.get(), kProtocols.data(), kProtocols.size()) == 0);
  X509_STORE* store = SSL_CTX_get_cert_store(context_.get());
  // As for curl, a certificate that the user trusts need not be a root.
  must(X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN));
  const Bio text(must(BIO_new_mem_buf(roots_pem_.data(), static_cast<int>(roots_pem_.size()))));
  while (BIO_eof(text.get()) == 0) {
    if (const Certificate root{PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr)})
      must(X509_STORE_add_cert(store, root.get()));
  }
  ERR_clear_error();
}

Session Verifier::connect(const Endpoint& target) {
  std::call_once(loaded_, [this] { load_roots(); });
  Session session(must(SSL_new(context_.get())));
  if (target.address) {
    must(X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session.get()), target.host.c_str()));
  } else {
    must(SSL_set_tlsext_host_name(session.get(), target.host.c_str()));
    must(SSL_set1_host(session.get(), target.host.c_str()));
    SSL_set_hostflags(session.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  }
  SSL_set_connect_state(session.get());
  return session;
}

}  // namespace ironctl::tls
