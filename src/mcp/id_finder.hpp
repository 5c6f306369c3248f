#pragma once

#include <string>
#include <string_view>

#include "base/json.hpp"

namespace ironctl::mcp {

constexpr size_t kMaxFoundId = 4096;

// Finds the top-level id of a message that cannot be parsed, so that its refusal reaches the caller.
// It follows only strings and brackets, in constant memory, and takes the message in pieces of any size.
class IdFinder {
 public:
  void feed(std::string_view bytes);
  // As parse_message() would give it. Null unless all that was fed is one complete object, with a string or
  // integer id of at most kMaxFoundId bytes.
  [[nodiscard]] Json id() const;

 private:
  enum class State { kBefore, kInside, kAfter, kNoObject };

  void take(char byte);
  void end_member();

  State state_ = State::kBefore;
  size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool in_id_ = false;
  std::string token_;  // the top-level key or value that is being read, cut one byte past the limit
  std::string id_;
};

// The same for a whole message.
Json find_id(std::string_view text);

}  // namespace ironctl::mcp
