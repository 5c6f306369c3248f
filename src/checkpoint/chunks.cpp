#include "checkpoint/chunks.hpp"

#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/error.hpp"

namespace ironctl {
namespace {

// No chunk crosses a multiple of this, so that a hole can be skipped without changing any id.
constexpr uint64_t kSegment = 4 << 20;
constexpr uint64_t kMinChunk = 16 << 10;

// The rolling hash's table. These numbers are part of the stored format.
constexpr std::array<uint64_t, 256> kGear = [] {
  std::array<uint64_t, 256> table{};
  uint64_t state = 1;
  for (uint64_t& value : table) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    value = state ^ state >> 29;
  }
  return table;
}();

ObjectId hash_of(uint64_t seed, std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return {hash.low64, hash.high64};
}

bool is_zeros(std::string_view bytes) {
  return bytes.empty() ||
         (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

size_t next_cut(std::string_view bytes) {
  const size_t most = std::min<size_t>(bytes.size(), kMaxChunk);
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  uint64_t rolling = 0;
  for (size_t at = kMinChunk; at < most; ++at) {
    rolling = (rolling << 1) + kGear[data[at]];
    if (rolling >> 51 == 0) return at + 1;
  }
  return most;
}

class Cutter {
 public:
  Cutter(uint64_t seed, const ChunkSink& sink) : seed_(seed), sink_(sink) {}

  [[nodiscard]] uint64_t offset() const { return offset_; }

  Content whole(std::string_view bytes) { return {emit(bytes), bytes.size()}; }

  void add_segment(std::string_view bytes) {
    if (is_zeros(bytes)) return add_zeros(bytes.size());
    while (!bytes.empty()) {
      const size_t size = next_cut(bytes);
      parts_.push_back({emit(bytes.substr(0, size)), size});
      bytes.remove_prefix(size);
    }
  }

  void add_zeros(uint64_t size) {
    if (parts_.empty() || parts_.back().id) parts_.emplace_back();
    parts_.back().size += size;
    offset_ += size;
  }

  Content finish() {
    const std::string_view manifest(reinterpret_cast<const char*>(parts_.data()),
                                    parts_.size() * sizeof(Content));
    // Another seed, or a file that holds a manifest would pass for the content that it lists.
    const ObjectId id = hash_of(~seed_, manifest);
    if (sink_) sink_({id, manifest, 0, true});
    return {id, offset_};
  }

 private:
  ObjectId emit(std::string_view bytes) {
    const ObjectId id = hash_of(seed_, bytes);
    if (sink_) sink_({id, bytes, offset_});
    offset_ += bytes.size();
    return id;
  }

  uint64_t seed_;
  const ChunkSink& sink_;
  uint64_t offset_ = 0;
  std::vector<Content> parts_;
};

size_t read_at(const Fd& file, char* buffer, size_t size, uint64_t offset) {
  size_t done = 0;
  while (done < size) {
    const ssize_t count = check(
        ::pread(file.get(), buffer + done, size - done, static_cast<off_t>(offset + done)), "read a file");
    if (count == 0) break;
    done += count;
  }
  return done;
}

// Of the whole segments from `offset` on, how many bytes the file system knows to be a hole.
uint64_t hole_at(const Fd& file, uint64_t offset, uint64_t size) {
  const off_t data = ::lseek(file.get(), static_cast<off_t>(offset), SEEK_DATA);
  if (data < 0 && errno != ENXIO) return 0;
  return ((data < 0 ? size : std::min<uint64_t>(data, size)) - offset) / kSegment * kSegment;
}

}  // namespace

Content cut_into_chunks(uint64_t seed, std::string_view bytes, const ChunkSink& sink) {
  Cutter cutter(seed, sink);
  if (bytes.size() <= kMaxChunk) return cutter.whole(bytes);
  while (cutter.offset() < bytes.size()) cutter.add_segment(bytes.substr(cutter.offset(), kSegment));
  return cutter.finish();
}

Content cut_into_chunks(uint64_t seed, const Fd& file, uint64_t size, const ChunkSink& sink) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(std::min(size, kSegment));
  Cutter cutter(seed, sink);
  do {
    if (const uint64_t hole = size > kSegment ? hole_at(file, cutter.offset(), size) : 0; hole > 0) {
      cutter.add_zeros(hole);
      continue;
    }
    const size_t wanted = std::min(size - cutter.offset(), kSegment);
    const std::string_view bytes(buffer.get(), read_at(file, buffer.get(), wanted, cutter.offset()));
    if (cutter.offset() == 0 && bytes.size() <= kMaxChunk) return cutter.whole(bytes);
    if (!bytes.empty()) cutter.add_segment(bytes);
    if (bytes.size() < wanted) break;
  } while (cutter.offset() < size);
  return cutter.finish();
}

std::vector<Content> parse_manifest(std::string_view bytes) {
  std::vector<Content> parts(bytes.size() / sizeof(Content));
  if (!parts.empty()) std::memcpy(parts.data(), bytes.data(), parts.size() * sizeof(Content));
  return parts;
}

void write_sparsely(const Fd& file, std::string_view bytes, uint64_t offset) {
  constexpr size_t kBlock = 4096;
  const auto block_at = [&](size_t at) { return bytes.substr(at, kBlock - (offset + at) % kBlock); };
  for (size_t at = 0; at < bytes.size();) {
    size_t end = at;
    while (end < bytes.size() && !is_zeros(block_at(end))) end += block_at(end).size();
    while (at < end)
      at += check(::pwrite(file.get(), bytes.data() + at, end - at, static_cast<off_t>(offset + at)),
                  "write it");
    at += block_at(at).size();
  }
}

}  // namespace ironctl
