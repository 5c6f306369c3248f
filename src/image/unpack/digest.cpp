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

using RawDigest = std::array<unsigned char, 32>;

Digest from_raw(const RawDigest& raw) {
  return Digest::from_hex(to_hex({reinterpret_cast<const char*>(raw.data()), raw.size()}));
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

Digest HashingSource::so_far() const {
  const decltype(context_) copy(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  RawDigest raw{};
  require(copy && EVP_MD_CTX_copy_ex(copy.get(), context_.get()) == 1 &&
          EVP_DigestFinal_ex(copy.get(), raw.data(), nullptr) == 1);
  return from_raw(raw);
}

Digest HashingSource::finish() {
  drain();
  return so_far();
}

Digest HashingSource::finish_padded(const Digest& expected) {
  constexpr int kBlocksInRecord = 20;
  const std::array<char, 512> zeros{};
  Digest own = finish();
  for (int block = 0; block <= kBlocksInRecord; ++block) {
    if (so_far() == expected) return expected;
    require(EVP_DigestUpdate(context_.get(), zeros.data(), zeros.size()) == 1);
  }
  return own;
}

Digest digest_of(std::string_view bytes) {
  RawDigest raw{};
  require(EVP_Digest(bytes.data(), bytes.size(), raw.data(), nullptr, EVP_sha256(), nullptr) == 1);
  return from_raw(raw);
}

Digest chain_id(const std::vector<Digest>& diff_ids) {
  Digest chain = diff_ids.empty() ? digest_of("") : diff_ids[0];
  for (size_t i = 1; i < diff_ids.size(); ++i) chain = digest_of(chain.text() + " " + diff_ids[i].text());
  return chain;
}

}  // namespace ironctl
