#include "base/json.hpp"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

// A first pass that builds nothing, so that hostile text is refused before it costs memory or stack.
class LimitChecker final : public nlohmann::json_sax<Json> {
 public:
  // `line` tells how far the parser has read. Without it, the text is a program's.
  LimitChecker(std::function<size_t()> line, KeyLines* lines) : line_(std::move(line)), lines_(lines) {}

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return descend(); }
  bool start_array(size_t /*size*/) override { return descend(); }
  bool end_object() override { return ascend(); }
  bool end_array() override { return ascend(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second && line_) {
      throw Error(fmt::format("line {}: the key {} appears twice. Remove one", line_(), quote(name)));
    }
    if (lines_ != nullptr) {
      path_.resize(keys_.size());
      path_.back() = name;
      lines_->emplace("/" + join(path_, "/"), line_());
    }
    if (keys_.back().size() > kMaxJsonKeys) {
      throw Error(fmt::format("a JSON object has more than the limit of {} keys", kMaxJsonKeys));
    }
    return true;
  }

  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    if (reason.starts_with("parse error at ")) reason.remove_prefix(15);
    reason = reason.substr(0, std::min<size_t>(reason.find("; last read"), 200));
    throw Error(fmt::format("not valid JSON: {}", printable(reason)));
  }

 private:
  bool count() {
    if (++values_ <= kMaxJsonValues) return true;
    throw Error(fmt::format("the JSON has more than the limit of {} values", kMaxJsonValues));
  }
  bool descend() {
    keys_.emplace_back();
    if (keys_.size() <= kMaxJsonDepth) return count();
    throw Error(fmt::format("the JSON is nested deeper than the limit of {} levels", kMaxJsonDepth));
  }
  bool ascend() {
    keys_.pop_back();
    return true;
  }

  std::function<size_t()> line_;
  KeyLines* lines_;
  std::vector<std::string> path_;
  size_t values_ = 0;
  std::vector<std::set<std::string>> keys_;
};

void refuse_nul(std::string_view text) {
  // The parser takes a NUL for the end of input, which would hide whatever follows.
  if (text.find('\0') != std::string_view::npos) throw Error("not valid JSON: it contains a NUL byte");
}

// The library reads comments, but has no option for these.
void blank_trailing_commas(std::string& text) {
  size_t comma = std::string::npos;
  char last = '\0';
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (text.compare(at, 2, "//") == 0) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (text.compare(at, 2, "/*") == 0) {
      at = std::min(text.find("*/", at + 2), text.size()) + 1;
    } else if (!contains(" \t\r\n", {&letter, 1})) {
      if (letter == '"') {
        for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
      }
      if ((letter == '}' || letter == ']') && comma != std::string::npos) text[comma] = ' ';
      comma = letter == ',' && last != '[' && last != '{' ? at : std::string::npos;
      last = letter;
    }
  }
}

constexpr size_t kEscapeSize = 6;
enum class Surrogate { kNone, kHigh, kLow };

Surrogate surrogate_at(std::string_view text, size_t at) {
  const std::string_view escape = text.substr(at, kEscapeSize);
  if (escape.size() < kEscapeSize || !escape.starts_with("\\u")) return Surrogate::kNone;
  // Fewer than four hex digits give a value below the range.
  unsigned unit = 0;
  std::from_chars(escape.data() + 2, escape.data() + kEscapeSize, unit, 16);
  if (unit < 0xd800 || unit > 0xdfff) return Surrogate::kNone;
  return unit < 0xdc00 ? Surrogate::kHigh : Surrogate::kLow;
}

}  // namespace

std::vector<size_t> find_lone_surrogates(std::string_view text) {
  std::vector<size_t> found;
  // Each step also passes the escaped character, which may be a backslash.
  for (size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
    const Surrogate half = surrogate_at(text, at);
    if (half == Surrogate::kHigh && surrogate_at(text, at + kEscapeSize) == Surrogate::kLow) {
      at += kEscapeSize;
    } else if (half != Surrogate::kNone) {
      found.push_back(at);
    }
  }
  return found;
}

Json parse_json(std::string_view text) {
  refuse_nul(text);
  std::string mended;
  if (const std::vector<size_t> lone = find_lone_surrogates(text); !lone.empty()) {
    mended = text;
    // The length stays, so an error still names the right column.
    for (const size_t at : lone) mended.replace(at, kEscapeSize, "\\ufffd");
    text = mended;
  }
  LimitChecker checker({}, nullptr);
  Json::sax_parse(text, &checker);
  return Json::parse(text);
}

Json parse_typed_json(std::string_view bytes, KeyLines* lines) {
  std::string text = decode_text_file(bytes);
  refuse_nul(text);
  blank_trailing_commas(text);
  std::istringstream stream(text);
  size_t counted = 0;
  size_t line = 1;
  const auto current_line = [&] {
    for (const auto read = static_cast<size_t>(stream.tellg()); counted < std::min(read, text.size());
         ++counted)
      line += text[counted] == '\n' ? 1 : 0;
    return line;
  };
  LimitChecker checker(current_line, lines);
  Json::sax_parse(stream, &checker, Json::input_format_t::json, true, true);
  return Json::parse(std::string_view(text), nullptr, true, true);
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

const Json& member(const Json& object, std::string_view key) {
  static const Json kAbsent;
  if (!object.is_object()) return kAbsent;
  const auto found = object.find(std::string(key));
  return found == object.end() ? kAbsent : *found;
}

std::string text_member(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : std::string();
}

}  // namespace ironctl
