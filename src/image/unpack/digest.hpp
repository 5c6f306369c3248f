#pragma once

#include <memory>
#include <string>

#include "image/unpack/source.hpp"

struct evp_md_ctx_st;

namespace ironctl {

// Passes bytes on and takes their SHA-256.
class HashingSource final : public Source {
 public:
  explicit HashingSource(Source& inner);
  std::string_view next() override;

  // Reads what is left, which a tar reader does not, and returns the digest in hex.
  std::string finish();

 private:
  Source& inner_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace ironctl
