#include "scan/sources/compose_variables.hpp"

#include <fmt/core.h>

#include <cctype>

#include "base/text.hpp"
#include "scan/input/tree_builder.hpp"

namespace ironctl::scan {
namespace {

constexpr size_t kMaxNesting = 32;
constexpr size_t kNone = std::string_view::npos;

size_t name_length(std::string_view text) {
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) != 0) return 0;
  size_t length = 0;
  while (length < text.size() &&
         (std::isalnum(static_cast<unsigned char>(text[length])) != 0 || text[length] == '_'))
    ++length;
  return length;
}

// The text starts with the opening brace.
size_t closing_brace(std::string_view text) {
  size_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '{') ++depth;
    if (text[i] == '}' && --depth == 0) return i;
  }
  return kNone;
}

std::string unresolved() {
  return {kUnresolved};
}

// The text starts inside the quotes.
size_t closing_quote(std::string_view text, char quote_mark) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == quote_mark) return i;
    if (text[i] == '\\') ++i;
  }
  return kNone;
}

}  // namespace

const Variables::Value* Variables::find(std::string_view name) const {
  if (const Value* outer = outer_ == nullptr ? nullptr : outer_->find(name)) return outer;
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

Variables::Value Variables::read_value(std::string_view text, const Place& place) {
  std::string bare;
  if (text.starts_with('"') || text.starts_with('\'')) {
    const size_t length = closing_quote(text.substr(1), text[0]);
    if (length == kNone) return {unresolved()};
    bare = text.substr(1, length);
    if (text[0] == '\'') return {bare};
    for (size_t at = bare.find('\\'); at != kNone; at = bare.find('\\', at + 2)) {
      if (bare[at + 1] == '$') bare[at] = '$';
    }
  } else {
    bare = trim(text.substr(0, text.starts_with('#') ? 0 : std::min(text.find(" #"), text.find("\t#"))));
  }
  Node holder{.place = place};
  std::string value = expand_text(bare, holder, 0);
  return {std::move(value), holder.defaulted};
}

void Variables::define(std::string_view dot_env, const std::string& path) {
  const Place place = whole_file(path);
  char open_quote = '\0';
  for (const std::string& whole : split(decode_text_file(dot_env), '\n')) {
    // The further lines of a quoted value assign nothing.
    if (open_quote != '\0') {
      if (closing_quote(whole, open_quote) != kNone) open_quote = '\0';
      continue;
    }
    std::string_view line = trim(whole);
    if (line.starts_with("export ") || line.starts_with("export\t")) line = trim(line.substr(7));
    // Compose takes a colon too.
    const size_t sign = line.find_first_of("=:");
    if (line.starts_with('#') || sign == kNone) continue;
    const std::string_view value = trim(line.substr(sign + 1));
    values_.insert_or_assign(std::string(trim(line.substr(0, sign))), read_value(value, place));
    if ((value.starts_with('"') || value.starts_with('\'')) &&
        closing_quote(value.substr(1), value[0]) == kNone)
      open_quote = value[0];
  }
}

std::string Variables::substitute(std::string_view expression, Node& node, size_t depth) {
  const size_t length = name_length(expression);
  if (length == 0) return unresolved();
  const Value* found = find(expression.substr(0, length));
  const bool set = found != nullptr;
  if (set && found->defaulted) node.defaulted = true;
  std::string_view rest = expression.substr(length);
  if (rest.empty()) return set ? found->text : unresolved();
  const bool colon = rest.starts_with(':');
  if (colon) rest.remove_prefix(1);
  const bool usable = set && !(colon && found->text.empty());
  if (rest.starts_with('-') && !usable) {
    node.defaulted = true;
    return expand_text(rest.substr(1), node, depth + 1);
  }
  if (usable && (rest.starts_with('-') || rest.starts_with('?'))) return found->text;
  if (set && rest.starts_with('+') && !is_unresolved(found->text))
    return usable ? expand_text(rest.substr(1), node, depth + 1) : "";
  return unresolved();
}

std::string Variables::expand_text(std::string_view text, Node& node, size_t depth) {
  if (depth > kMaxNesting)
    throw node.place.error(fmt::format("variables nest deeper than the limit of {}", kMaxNesting));
  std::string out;
  for (size_t sign = text.find('$'); sign != kNone; sign = text.find('$')) {
    out += text.substr(0, sign);
    text.remove_prefix(sign + 1);
    std::string value = "$";
    if (text.starts_with('{')) {
      const size_t end = closing_brace(text);
      if (end == kNone) return out + unresolved();
      value = substitute(text.substr(1, end - 1), node, depth);
      text.remove_prefix(end + 1);
    } else if (const size_t length = name_length(text); length > 0) {
      value = substitute(text.substr(0, length), node, depth);
      text.remove_prefix(length);
    } else if (text.starts_with('$')) {
      text.remove_prefix(1);
    }
    *produced_ += value.size();
    if (*produced_ > kMaxInputBytes)
      throw node.place.error(
          fmt::format("variables expand to more than the limit of {} bytes", kMaxInputBytes));
    out += value;
  }
  return out.append(text);
}

NodePtr Variables::expand(const Node& node) {
  // It reads as absent, and keeps its tag for the merge.
  if (node.tag == Node::Tag::kReset)
    return std::make_shared<Node>(Node{.tag = node.tag, .place = node.place});
  auto copy = std::make_shared<Node>(node);
  if (contains(node.value, "$")) {
    copy->written = node.value;
    copy->value = expand_text(node.value, *copy, 0);
  }
  for (NodePtr& item : copy->items) item = expand(*item);
  for (auto& [key, member] : copy->members) member = expand(*member);
  return copy;
}

}  // namespace ironctl::scan
