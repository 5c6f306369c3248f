#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace ironctl {

// A stream of bytes. Sources wrap one another to hash, copy or decompress what passes.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  // The next bytes, valid until the next call. Empty at the end, and at every call after it.
  virtual std::string_view next() = 0;

  void drain() {
    while (!next().empty()) continue;
  }
};

// A part of a file. It does not own the descriptor, and leaves its offset alone.
class FileSource final : public Source {
 public:
  FileSource(int fd, uint64_t offset, uint64_t size) : fd_(fd), offset_(offset), left_(size) {}
  std::string_view next() override;

 private:
  int fd_;
  uint64_t offset_;
  uint64_t left_;
  std::string buffer_;
};

// Shows each piece to an observer, which may count it, copy it or throw.
class ObservedSource final : public Source {
 public:
  ObservedSource(Source& inner, std::function<void(std::string_view)> observer)
      : inner_(inner), observer_(std::move(observer)) {}

  std::string_view next() override {
    const std::string_view bytes = inner_.next();
    observer_(bytes);
    return bytes;
  }

 private:
  Source& inner_;
  std::function<void(std::string_view)> observer_;
};

}  // namespace ironctl
