#include "scan/input/node.hpp"

#include <fmt/core.h>

#include <array>
#include <cctype>

#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl::scan {
namespace {

const Node& absent() {
  static const Node node;
  return node;
}

bool spelled_alike(std::string_view written, std::string_view key) {
  size_t matched = 0;
  for (const unsigned char c : written) {
    if (c == '_') continue;
    if (matched == key.size() || std::tolower(c) != std::tolower(key[matched++])) return false;
  }
  return matched == key.size();
}

void expect_kind(const Node& node, Node::Kind kind) {
  if (!node || node.kind == kind || node.opaque) return;
  constexpr std::array kNames{"null", "a single value", "a list", "a mapping"};
  throw node.place.error(fmt::format("expected {} {}, but found {}", kNames.at(static_cast<size_t>(kind)),
                                     node.name.empty() ? "at the top" : "in " + quote(node.name),
                                     kNames.at(static_cast<size_t>(node.kind))));
}

}  // namespace

std::string Place::describe() const {
  if (!file) return "";
  return line == 0 ? *file : fmt::format("{}:{}", *file, line);
}

Error Place::error(std::string_view cause) const {
  return Error(file ? fmt::format("{}: {}", describe(), cause) : std::string(cause));
}

const Node& Node::operator[](std::string_view key) const {
  if (opaque) return *this;
  const auto found = map().find(key);
  return found == members.end() ? absent() : *found->second;
}

const Node& Node::loose(std::string_view key) const {
  const Node* found = opaque ? this : nullptr;
  for (const auto& [spelling, member] : map()) {
    if (!spelled_alike(spelling, key)) continue;
    if (found != nullptr)
      throw member->place.error(
          fmt::format("{} and {} are the same key. Keep one", quote(found->name), quote(spelling)));
    found = member.get();
  }
  return found == nullptr ? absent() : *found;
}

const Node::Members& Node::map() const {
  expect_kind(*this, Kind::kMap);
  return members;
}

const std::vector<NodePtr>& Node::list() const {
  // The item of an opaque node has none of its own, or the tree would have no end.
  static const std::vector<NodePtr> kAnything{std::make_shared<Node>(Node{.kind = Kind::kText,
                                                                          .opaque = true,
                                                                          .name = "an item",
                                                                          .value = {kUnresolved},
                                                                          .written = "an expression"})};
  expect_kind(*this, Kind::kList);
  return opaque && items.empty() ? kAnything : items;
}

const std::string& Node::text() const {
  static const std::string kNoText;
  expect_kind(*this, Kind::kText);
  // A null keeps its spelling only for when it is a key.
  return *this ? value : kNoText;
}

std::optional<bool> Node::boolean() const {
  if (!*this || (!written.empty() && is_unresolved(value))) return std::nullopt;
  const std::string word = to_lower(text());
  if (word == "true" || word == "yes" || word == "y" || word == "on") return true;
  if (word == "false" || word == "no" || word == "n" || word == "off") return false;
  throw place.error(fmt::format("{} must be true or false, not {}", quote(name), quote(value)));
}

const Node& Node::peek(std::string_view path) const {
  if (opaque) return *this;
  const size_t dot = path.find('.');
  const auto found = members.find(path.substr(0, dot));
  if (found == members.end()) return absent();
  return dot == std::string_view::npos ? *found->second : found->second->peek(path.substr(dot + 1));
}

std::string Node::describe() const {
  if (is_unresolved(value)) return fmt::format("{} is {}, which is unresolved", name, quote(as_written()));
  return fmt::format("{} is {}", name, quote(value));
}

std::string Node::flow() const {
  std::vector<std::string> parts;
  switch (kind) {
    case Kind::kNull:
      return "null";
    case Kind::kText: {
      const bool number = to_integer(value) && (value == "0" || value[0] != '0');
      const bool bare = plain && written.empty() && (number || value == "true" || value == "false");
      return bare ? value : flow_string(as_written());
    }
    case Kind::kList:
      for (const NodePtr& item : items) parts.push_back(item->flow());
      return "[" + join(parts, ", ") + "]";
    case Kind::kMap:
      for (const auto& [key, member] : members) parts.push_back(flow_string(key) + ": " + member->flow());
  }
  return "{" + join(parts, ", ") + "}";
}

}  // namespace ironctl::scan
