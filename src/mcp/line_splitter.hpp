#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace ironctl::mcp {

// Cuts a stream into lines. One that is too long is reported once and skipped, without being kept.
class LineSplitter {
 public:
  LineSplitter(size_t limit, std::function<void(std::string_view)> on_line, std::function<void()> on_too_long)
      : limit_(limit), on_line_(std::move(on_line)), on_too_long_(std::move(on_too_long)) {}

  void feed(std::string_view bytes);
  // At the end of input, where the last line may lack its newline.
  void finish() { feed("\n"); }

 private:
  size_t limit_;
  std::function<void(std::string_view)> on_line_;
  std::function<void()> on_too_long_;
  std::string line_;
  bool skipping_ = false;
};

}  // namespace ironctl::mcp
