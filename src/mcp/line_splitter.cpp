#include "mcp/line_splitter.hpp"

#include "base/text.hpp"

namespace ironctl::mcp {

void LineSplitter::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    const std::string_view part = bytes.substr(0, end);
    if (!skipping_ && line_.size() + part.size() > limit_) {
      skipping_ = true;
      on_too_long_();
    }
    if (!skipping_) line_ += part;
    if (end == std::string_view::npos) return;
    if (!skipping_ && !trim(line_).empty()) on_line_(line_);
    // Swapped, to give a long line's memory back.
    std::string().swap(line_);
    skipping_ = false;
    bytes.remove_prefix(end + 1);
  }
}

}  // namespace ironctl::mcp
