#include "image/unpack/digest.hpp"

#include <openssl/evp.h>

#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

void require(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL cannot compute a digest");
}

}  // namespace

HashingSource::HashingSource(Source& inner) : inner_(inner), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

std::string_view HashingSource::next() {
  const std::string_view bytes = inner_.next();
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return bytes;
}

std::string HashingSource::finish() {
  drain();
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  require(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  return to_hex({reinterpret_cast<const char*>(digest.data()), size});
}

}  // namespace ironctl
