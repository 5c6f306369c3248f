#pragma once

#include <functional>

#include "base/fd.hpp"
#include "checkpoint/tree.hpp"

// Content is cut where its own bytes say, so an insertion changes only the chunks around it. Content of more
// than one chunk has the id of its manifest, which lists them.
namespace ironctl {

constexpr uint64_t kMaxChunk = 64 << 10;

struct Chunk {
  ObjectId id;
  std::string_view bytes;
  uint64_t offset = 0;
  bool is_manifest = false;  // it comes last
};
using ChunkSink = std::function<void(const Chunk&)>;

struct Content {
  ObjectId id;
  uint64_t size = 0;
};

// Long runs of zeros are shown to no sink, and holes are not read.
Content cut_into_chunks(uint64_t seed, std::string_view bytes, const ChunkSink& sink = {});
// Reads no further than `size`, in case something keeps appending.
Content cut_into_chunks(uint64_t seed, const Fd& file, uint64_t size, const ChunkSink& sink = {});

// A part with no id is zeros.
std::vector<Content> parse_manifest(std::string_view bytes);

// Leaves a hole for each block of zeros. The file must be new, and be given its size afterwards.
void write_sparsely(const Fd& file, std::string_view bytes, uint64_t offset);

}  // namespace ironctl
