#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>

#include "base/error.hpp"

// Owners for OpenSSL's objects, and its failures as Errors.
namespace ironctl::tls {

template <auto Free>
struct Deleter {
  void operator()(auto* object) const { Free(object); }
};

using Bio = std::unique_ptr<BIO, Deleter<BIO_free>>;
using Certificate = std::unique_ptr<X509, Deleter<X509_free>>;
using Context = std::unique_ptr<SSL_CTX, Deleter<SSL_CTX_free>>;
using Extension = std::unique_ptr<X509_EXTENSION, Deleter<X509_EXTENSION_free>>;
using Key = std::unique_ptr<EVP_PKEY, Deleter<EVP_PKEY_free>>;
using Session = std::unique_ptr<SSL, Deleter<SSL_free>>;

// Of this thread's latest failure, which is then forgotten.
inline std::string take_failure() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the connection ended";
}

// Passes on a result, or throws if it is null or 0.
template <typename T>
T must(T result) {
  if (!result) throw Error("OpenSSL failed: " + take_failure());
  return result;
}

}  // namespace ironctl::tls
