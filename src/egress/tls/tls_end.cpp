#include "egress/tls/tls_end.hpp"

namespace ironctl::tls {

TlsEnd::TlsEnd(Session session) : session_(std::move(session)) {
  SSL_set_bio(session_.get(), must(BIO_new(BIO_s_mem())), must(BIO_new(BIO_s_mem())));
}

void TlsEnd::flush(Side& wire) {
  BIO* pending = SSL_get_wbio(session_.get());
  if (const size_t size = BIO_ctrl_pending(pending); size > 0)
    wire.out.commit(BIO_read(pending, wire.out.reserve(size).data(), static_cast<int>(size)));
}

bool TlsEnd::decrypt(Side& wire) {
  if (plain.in_ended) wire.in.consume(wire.in.size());
  // A peer that reads nothing could otherwise pile up the answers to its key updates.
  if (plain.in_ended || plain.in.size() >= Side::kLimit || wire.out.size() > 4 * Side::kLimit) return false;
  const bool has_news = !wire.in.empty() || wire.in_ended;
  if (!has_news && SSL_in_before(session_.get()) == 0) return false;
  if (!wire.in.empty())
    must(BIO_write(SSL_get_rbio(session_.get()), wire.in.view().data(), static_cast<int>(wire.in.size())) >
         0);
  wire.in.consume(wire.in.size());
  for (size_t count = 0; SSL_read_ex(session_.get(), plain.in.reserve(SSL3_RT_MAX_PLAIN_LENGTH).data(),
                                     SSL3_RT_MAX_PLAIN_LENGTH, &count) == 1;)
    plain.in.commit(count);
  const int outcome = SSL_get_error(session_.get(), 0);
  established_ = established_ || SSL_is_init_finished(session_.get()) == 1;
  flush(wire);
  if (outcome != SSL_ERROR_WANT_READ && outcome != SSL_ERROR_ZERO_RETURN) {
    const std::string reason = take_failure();
    const long verdict = SSL_get_verify_result(session_.get());
    throw Error(verdict == X509_V_OK ? reason : X509_verify_cert_error_string(verdict));
  }
  plain.in_ended = outcome == SSL_ERROR_ZERO_RETURN || wire.in_ended;
  ended_bare_ = plain.in_ended && outcome != SSL_ERROR_ZERO_RETURN;
  if (plain.in_ended && !established_) throw Error("the connection ended during the handshake");
  return has_news;
}

bool TlsEnd::encrypt(Side& wire, bool notify) {
  if (wire.out_ended || !established_ || !wire.has_room()) return false;
  const bool has_news = !plain.out.empty() || plain.out_ended;
  if (size_t count = 0; !plain.out.empty()) {
    must(SSL_write_ex(session_.get(), plain.out.view().data(), plain.out.size(), &count));
    plain.out.consume(count);
  }
  if (plain.out_ended && notify) SSL_shutdown(session_.get());
  flush(wire);
  wire.out_ended = plain.out_ended;
  return has_news;
}

}  // namespace ironctl::tls
