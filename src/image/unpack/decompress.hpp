#pragma once

#include <memory>

#include "image/unpack/source.hpp"

namespace ironctl {

// Layers may have the first three. The others occur around a whole archive.
enum class Compression { kNone, kGzip, kZstd, kXz, kBzip2 };

// By the first bytes, since labels are often wrong.
Compression detect_compression(int fd, uint64_t offset, uint64_t size);

// The source throws if the stream is cut off, fails its checksum, or has junk after it.
std::unique_ptr<Source> decompress(Source& compressed, Compression compression);

}  // namespace ironctl
