#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace ironctl::clients {

// A value of a JSON, YAML or TOML file, and the bytes that spell it.
struct Node {
  // A literal is any other scalar, such as a number.
  enum class Kind { kNull, kText, kLiteral, kList, kMap };

  Kind kind = Kind::kNull;
  std::string text;
  std::vector<Node> items;
  // In a map, its key. In a list, its position.
  std::string key;

  size_t key_begin = 0;
  size_t key_end = 0;
  size_t begin = 0;
  size_t end = 0;
  bool bracketed = false;
  // A YAML anchor or alias: the same value may stand elsewhere too.
  bool shared = false;

  static Node of(std::string text) { return {.kind = Kind::kText, .text = std::move(text)}; }
  static Node of(const std::vector<std::string>& texts) {
    Node list{.kind = Kind::kList};
    for (const std::string& item : texts) list.append(of(item));
    return list;
  }

  // Such as a number, or true.
  static Node literal(std::string text) { return {.kind = Kind::kLiteral, .text = std::move(text)}; }
  static Node map(std::initializer_list<std::pair<std::string, Node>> members) {
    Node made{.kind = Kind::kMap};
    for (const auto& [name, item] : members) made.add(name, item);
    return made;
  }

  [[nodiscard]] bool is_null() const { return kind == Kind::kNull; }
  [[nodiscard]] bool is_map() const { return kind == Kind::kMap; }
  [[nodiscard]] bool is_list() const { return kind == Kind::kList; }

  [[nodiscard]] const Node* find(std::string_view name) const {
    const auto found =
        std::find_if(items.begin(), items.end(), [&](const Node& item) { return item.key == name; });
    return found == items.end() ? nullptr : &*found;
  }
  // A null where there is no such item.
  const Node& operator[](std::string_view name) const {
    static const Node kAbsent;
    return find(name) == nullptr ? kAbsent : *find(name);
  }

  void add(std::string name, Node item) {
    item.key = std::move(name);
    items.push_back(std::move(item));
  }
  void append(Node item) { add(std::to_string(items.size()), std::move(item)); }
};

}  // namespace ironctl::clients
