#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "mcp/id_finder.hpp"

namespace ironctl::mcp {

// Cuts a stream into lines. One that is too long is not kept: it is reported once, at its end, with its
// id or null.
class LineSplitter {
 public:
  LineSplitter(size_t limit, std::function<void(std::string_view)> on_line,
               std::function<void(const Json& id)> on_too_long)
      : limit_(limit), on_line_(std::move(on_line)), on_too_long_(std::move(on_too_long)) {}

  void feed(std::string_view bytes);
  // At the end of input, where the last line may lack its newline.
  void finish() { feed("\n"); }

 private:
  size_t limit_;
  std::function<void(std::string_view)> on_line_;
  std::function<void(const Json& id)> on_too_long_;
  std::string line_;
  std::optional<IdFinder> skipped_;  // set while a line is being skipped
};

}  // namespace ironctl::mcp
