#include "sandbox/capture.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr size_t kMostContinuations = 3;

bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

std::string_view last(std::string_view bytes, size_t count) {
  return bytes.substr(bytes.size() - std::min(count, bytes.size()));
}

std::string_view without_cut_end(std::string_view bytes) {
  for (size_t length = 1; length <= std::min(kMostContinuations, bytes.size()); ++length) {
    const char first = bytes[bytes.size() - length];
    if (is_continuation(first)) continue;
    const auto lead = static_cast<unsigned char>(first);
    const size_t needed = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 1;
    return needed > length ? bytes.substr(0, bytes.size() - length) : bytes;
  }
  return bytes;
}

std::string_view without_cut_start(std::string_view bytes) {
  for (size_t i = 0; i < kMostContinuations && !bytes.empty() && is_continuation(bytes[0]); ++i)
    bytes.remove_prefix(1);
  return bytes;
}

}  // namespace

void Capture::append(std::string_view bytes) {
  total_ += bytes.size();
  const std::string_view for_head = bytes.substr(0, head_limit_ - head_.size());
  head_ += for_head;
  bytes = last(bytes.substr(for_head.size()), tail_limit_);
  if (tail_.size() + bytes.size() > 2 * tail_limit_) tail_.erase(0, tail_.size() - tail_limit_);
  tail_ += bytes;
}

CapturedText Capture::finish() const {
  if (total_ <= head_limit_ + tail_limit_) return {valid_utf8(head_ + tail_), 0};
  const std::string_view head = without_cut_end(head_);
  const std::string_view tail = without_cut_start(last(tail_, tail_limit_));
  const uint64_t omitted = total_ - head.size() - tail.size();
  return {fmt::format("{}\n[... {} bytes omitted ...]\n{}", valid_utf8(head), omitted, valid_utf8(tail)),
          omitted};
}

}  // namespace ironctl
