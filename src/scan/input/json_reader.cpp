#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/json.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/tree_builder.hpp"

namespace ironctl::scan {
namespace {

// The parser tells no positions, so they are taken from how far it has read the stream.
class JsonEvents {
 public:
  JsonEvents(std::string_view text, const std::string& name)
      : text_(text), stream_(std::string(text)), builder_(name) {}

  NodePtr parse() {
    // The parser takes a NUL for the end of input, which would leave the rest unread.
    if (const size_t nul = text_.find('\0'); nul != std::string_view::npos) {
      throw builder_.place(1 + std::count(text_.begin(), text_.begin() + nul, '\n'))
          .error("it has a NUL byte. Save the file as UTF-8 text");
    }
    return Json::sax_parse(stream_, this, Json::input_format_t::json, /*strict=*/true,
                           /*ignore_comments=*/true)
               ? builder_.take_document()
               : nullptr;
  }
  Error failure() { return builder_.place(line()).error("bad JSON: " + problem_); }

  bool null() { return add({}); }
  bool boolean(bool value) { return bare(value ? "true" : "false"); }
  bool number_integer(int64_t value) { return bare(std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return bare(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) { return bare(text); }
  bool string(std::string& text) { return add({.kind = Node::Kind::kText, .value = std::move(text)}); }
  bool key(std::string& text) { return string(text); }
  static bool binary(Json::binary_t& /*bytes*/) { return false; }
  bool start_object(size_t /*size*/) { return add({.kind = Node::Kind::kMap}); }
  bool start_array(size_t /*size*/) { return add({.kind = Node::Kind::kList}); }
  bool end_array() { return end_object(); }
  bool end_object() {
    builder_.close();
    return true;
  }
  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const std::exception& error) {
    const std::string_view message = error.what();
    const size_t colon = message.find(": ");
    problem_ = message.substr(colon == std::string_view::npos ? 0 : colon + 2, 200);
    return false;
  }

 private:
  size_t line() {
    // The last byte read may be the newline after a number.
    const auto read = static_cast<size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; counted_ + 1 < std::min(read, text_.size()); ++counted_) line_ += text_[counted_] == '\n' ? 1 : 0;
    return line_;
  }
  bool bare(std::string text) {
    return add({.kind = Node::Kind::kText, .plain = true, .value = std::move(text)});
  }
  bool add(Node&& node) {
    builder_.add(std::move(node), line());
    return true;
  }

  std::string_view text_;
  std::istringstream stream_;
  TreeBuilder builder_;
  size_t counted_ = 0;
  size_t line_ = 1;
  std::string problem_;
};

}  // namespace

NodePtr read_json(std::string_view text, const std::string& name) {
  JsonEvents events(text, name);
  if (NodePtr root = events.parse()) return root;
  throw events.failure();
}

NodePtr try_read_json(std::string_view text, const std::string& name) {
  return JsonEvents(text, name).parse();
}

std::string flow_string(std::string_view text) {
  // Only ASCII comes out, so it is safe on a terminal too.
  return Json(text).dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace ironctl::scan
