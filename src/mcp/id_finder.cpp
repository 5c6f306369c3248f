#include "mcp/id_finder.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/log.hpp"
#include "mcp/json_rpc.hpp"

namespace ironctl::mcp {
namespace {

bool is_space(char byte) {
  return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

// The parser passes over one at the start.
bool is_in_byte_order_mark(char byte) {
  return byte == '\xef' || byte == '\xbb' || byte == '\xbf';
}

bool is_id_key(std::string_view key) {
  return key == R"("id")" || key == R"("\u0069d")" || key == R"("i\u0064")" || key == R"("\u0069\u0064")";
}

}  // namespace

void IdFinder::feed(std::string_view bytes) {
  for (const char byte : bytes) {
    if (state_ == State::kNoObject) return;
    if (state_ == State::kInside) {
      take(byte);
    } else if (state_ == State::kBefore && byte == '{') {
      state_ = State::kInside;
    } else if (!is_space(byte) && !(state_ == State::kBefore && is_in_byte_order_mark(byte))) {
      state_ = State::kNoObject;
    }
  }
}

void IdFinder::take(char byte) {
  if (in_string_) {
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
  } else if (byte == '"') {
    in_string_ = true;
  } else if (byte == '{' || byte == '[') {
    ++depth_;
  } else if (depth_ > 0) {
    depth_ -= byte == '}' || byte == ']' ? 1 : 0;
  } else if (byte == ':') {
    in_id_ = is_id_key(token_);
    return token_.clear();
  } else if (byte == ',' || byte == '}' || byte == ']') {
    if (byte != ',') state_ = byte == '}' ? State::kAfter : State::kNoObject;
    return end_member();
  } else if (is_space(byte) && !(in_id_ && token_.size() < kMaxFoundId && !token_.empty())) {
    // Within the id a space is kept, or "1 2" would read as 12.
    return;
  }
  if (token_.size() <= kMaxFoundId) token_ += byte;
}

void IdFinder::end_member() {
  // Of two ids the last counts, as for the parser.
  if (in_id_) id_ = token_;
  in_id_ = false;
  token_.clear();
}

Json IdFinder::id() const {
  if (state_ != State::kAfter || id_.empty() || id_.size() > kMaxFoundId) return nullptr;
  try {
    const Json id = member(parse_message(R"({"id":)" + id_ + "}"), "id");
    return is_id(id) ? id : Json();
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a refused message is answered without its id", error);
    return nullptr;
  }
}

Json find_id(std::string_view text) {
  IdFinder finder;
  finder.feed(text);
  return finder.id();
}

}  // namespace ironctl::mcp
