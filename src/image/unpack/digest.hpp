#pragma once

#include <memory>
#include <vector>

#include "image/reference.hpp"
#include "image/unpack/source.hpp"

struct evp_md_ctx_st;

namespace ironctl {

// Passes bytes on and takes their SHA-256.
class HashingSource final : public Source {
 public:
  explicit HashingSource(Source& inner);
  std::string_view next() override;

  // Reads what is left, which a tar reader does not.
  Digest finish();
  // For a tar: `expected` if more zero blocks at its end would give that, and else its own digest. Some
  // converters to zstd:chunked drop that padding and keep the DiffID.
  Digest finish_padded(const Digest& expected);

 private:
  [[nodiscard]] Digest so_far() const;

  Source& inner_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

Digest digest_of(std::string_view bytes);

// Names a stack of layers, whatever their compression.
Digest chain_id(const std::vector<Digest>& diff_ids);

}  // namespace ironctl
