#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

namespace ironctl::wire {

// Bytes that wait their turn. A read can go straight into it, with no copy and no clearing beforehand.
class ByteQueue {
 public:
  [[nodiscard]] std::string_view view() const { return {storage_.get() + begin_, size()}; }
  [[nodiscard]] size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return size() == 0; }

  // Room at the end, of which commit() then keeps the first bytes.
  std::span<char> reserve(size_t count) {
    if (end_ + count > capacity_) make_room(count);
    return {storage_.get() + end_, count};
  }
  void commit(size_t count) { end_ += count; }

  void append(std::string_view bytes) {
    std::copy(bytes.begin(), bytes.end(), reserve(bytes.size()).begin());
    commit(bytes.size());
  }

  void consume(size_t count) {
    begin_ += count;
    if (empty()) begin_ = end_ = 0;
  }

 private:
  void make_room(size_t count) {
    const std::string_view kept = view();
    if (kept.size() + count <= capacity_ && kept.size() <= capacity_ / 2) {
      std::memmove(storage_.get(), kept.data(), kept.size());
    } else {
      capacity_ = (kept.size() + count) * 2;
      auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
      std::copy(kept.begin(), kept.end(), larger.get());
      storage_ = std::move(larger);
    }
    begin_ = 0;
    end_ = kept.size();
  }

  std::unique_ptr<char[]> storage_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace ironctl::wire
