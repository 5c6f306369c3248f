#pragma once

#include <zlib.h>

#include <string>

#include "wire/byte_queue.hpp"

namespace ironctl {

// Unpacks a gzip or deflate body a bounded piece at a time, so that it can be searched for secrets.
class Inflater {
 public:
  Inflater();
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { ::inflateEnd(&stream_); }

  void feed(std::string_view packed) { packed_.append(packed); }
  // Empty once all that was fed has been unpacked. Throws for damaged input.
  std::string next_piece();
  [[nodiscard]] bool is_mid_stream() const { return mid_stream_; }

 private:
  z_stream stream_{};
  wire::ByteQueue packed_;
  bool mid_stream_ = false;
};

}  // namespace ironctl
