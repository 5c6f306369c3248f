#include "mcp/line_splitter.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace ironctl::mcp {

void LineSplitter::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    const std::string_view part = bytes.substr(0, end);
    if (!skipped_ && line_.size() + part.size() > limit_) skipped_.emplace().feed(line_);
    if (skipped_) {
      skipped_->feed(part);
    } else {
      line_ += part;
    }
    if (end == std::string_view::npos) return;
    if (skipped_) {
      on_too_long_(skipped_->id());
    } else if (!trim(line_).empty()) {
      on_line_(line_);
    }
    // Swapped, to give a long line's memory back.
    std::string().swap(line_);
    skipped_.reset();
    bytes.remove_prefix(end + 1);
  }
}

}  // namespace ironctl::mcp
