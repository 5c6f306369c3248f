#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ironctl {

struct CapturedText {
  std::string text;  // valid UTF-8, with a marker where bytes are left out
  uint64_t omitted = 0;
};

// Keeps the head and the tail of a stream, `limit` bytes together, however long the stream is.
class Capture {
 public:
  explicit Capture(size_t limit) : head_limit_(limit / 2), tail_limit_(limit - limit / 2) {}

  void append(std::string_view bytes);
  [[nodiscard]] CapturedText finish() const;

 private:
  size_t head_limit_;
  size_t tail_limit_;
  std::string head_;
  std::string tail_;  // up to twice its limit, so that it is rarely moved
  uint64_t total_ = 0;
};

}  // namespace ironctl
