#include "base/json.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "clients/syntax/syntax.hpp"

namespace ironctl::clients {
namespace {

using Kind = Node::Kind;

// Past white space, comments and any of `watcher`.
size_t skip_blank(std::string_view text, size_t at, std::string_view watcher = {}) {
  while (at < text.size()) {
    if (text.substr(at, 2) == "//") {
      at = end_of_line(text, at);
    } else if (text.substr(at, 2) == "/*" && text.find("*/", at + 2) != std::string_view::npos) {
      at = text.find("*/", at + 2) + 2;
    } else if (contains(" \t\r\n", text.substr(at, 1)) || contains(watcher, text.substr(at, 1))) {
      ++at;
    } else {
      break;
    }
  }
  return at;
}

size_t end_of_scalar(std::string_view text, size_t at) {
  if (text.at(at) != '"') return std::min(text.find_first_of(" \t\r\n,]}/", at), text.size());
  for (++at; text.at(at) != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
  return at + 1;
}

// The library tells no positions, but keeps the order: so its result is laid over the text again.
Node locate(const Json& value, std::string_view text, size_t at) {
  Node node{.begin = at, .bracketed = value.is_structured()};
  if (!node.bracketed) {
    node.end = end_of_scalar(text, at);
    node.kind = value.is_null() ? Kind::kNull : value.is_string() ? Kind::kText : Kind::kLiteral;
    node.text = value.is_string() ? value.get<std::string>() : std::string(text.substr(at, node.end - at));
    return node;
  }
  node.kind = value.is_object() ? Kind::kMap : Kind::kList;
  ++at;
  for (const auto& [key, inner] : value.items()) {
    const size_t key_begin = skip_blank(text, at, ",");
    at = node.is_map() ? skip_blank(text, end_of_scalar(text, key_begin), ":") : key_begin;
    node.add(key, locate(inner, text, at));
    node.items.back().key_begin = key_begin;
    at = node.items.back().end;
  }
  node.end = skip_blank(text, at, ",") + 1;
  return node;
}

Node read_json(std::string_view text) {
  const size_t begin = skip_blank(text, 0);
  if (begin == text.size()) return {.kind = Kind::kMap};
  return locate(parse_typed_json(text), text, begin);
}

std::string margin_at(std::string_view text, size_t at) {
  const size_t line = start_of_line(text, at);
  return std::string(text.substr(line, text.find_first_not_of(" \t", line) - line));
}

std::string on_lines(const Node& value, const std::string& margin, const std::string& step) {
  if (!value.is_map()) return on_one_line(value);
  std::vector<std::string> lines;
  lines.reserve(value.items.size());
  for (const Node& item : value.items)
    lines.push_back(margin + step + string_literal(item.key) + ": " + on_lines(item, margin + step, step));
  return "{\n" + join(lines, ",\n") + "\n" + margin + "}";
}

std::vector<Edit> spell_json(const Change& change) {
  const std::string_view text = change.text;
  const Node& root = *change.parents.front();
  const Node& parent = *change.parents.back();
  if (!root.bracketed) {
    const std::string gap = start_of_line(text, text.size()) == text.size() ? "" : "\n";
    return only({text.size(), text.size(), gap + on_lines({Kind::kMap, "", {change.item}}, "", "  ") + "\n"});
  }
  const auto starts_line = [&](const Node& item) {
    return start_of_line(text, item.key_begin) + margin_at(text, item.key_begin).size() == item.key_begin;
  };
  const Node& model = parent.items.empty() ? parent : parent.items.back();
  const bool one_line = &model != &root && !starts_line(model);
  const std::string step = root.items.empty() ? "  " : margin_at(text, root.items[0].key_begin);
  const std::string margin = margin_at(text, model.key_begin) + (parent.items.empty() ? step : "");
  const std::string value = one_line ? on_one_line(change.item) : on_lines(change.item, margin, step);
  if (change.old != nullptr) return only({change.old->begin, change.old->end, value});

  std::string member = parent.is_list() ? value : string_literal(change.item.key) + ": " + value;
  const size_t last = parent.items.empty() ? parent.begin + 1 : model.end;
  if (one_line) return only({last, last, (parent.items.empty() ? "" : ", ") + member});
  // Comments before the closing brace stay with what they follow.
  size_t at = text.find_last_not_of(" \t\r\n", parent.end - 2) + 1;
  const bool brace_follows = end_of_line(text, at) >= parent.end;
  if (!brace_follows) at = end_of_line(text, at);
  const bool trailing_comma = text[skip_blank(text, last)] == ',';
  member = "\n" + margin + member + (trailing_comma ? "," : "");
  if (brace_follows && parent.items.empty()) member += "\n" + margin_at(text, parent.begin);
  const std::string comma = parent.items.empty() || trailing_comma ? "" : ",";
  return {Edit{{last, last, comma}, {at, at, member}}};
}

}  // namespace

const Syntax kJson{read_json, spell_json, size_t{64} << 20};

std::string string_literal(const std::string& text) {
  return dump_json(text);
}

}  // namespace ironctl::clients
