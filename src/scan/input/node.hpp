#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace ironctl::scan {

struct Place {
  std::shared_ptr<const std::string> file;  // null where the input is no file
  size_t line = 0;                          // 0 where a program made the input from that file

  // "FILE:LINE", "FILE", or nothing.
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] Error error(std::string_view cause) const;
};

inline Place whole_file(const std::string& path) {
  return {std::make_shared<const std::string>(path)};
}

// Stands in a text for a variable whose value is not known.
constexpr char kUnresolved = '\0';
inline bool is_unresolved(std::string_view text) {
  return text.find(kUnresolved) != std::string_view::npos;
}

struct Node;
using NodePtr = std::shared_ptr<const Node>;

// A value of YAML or JSON. Aliases share their node, so none changes once it is built.
struct Node {
  enum class Kind : uint8_t { kNull, kText, kList, kMap };
  enum class Tag : uint8_t { kNone, kReset, kOverride };
  using Members = std::map<std::string, NodePtr, std::less<>>;

  Kind kind = Kind::kNull;
  Tag tag = Tag::kNone;
  bool plain = false;      // written without quotes
  bool defaulted = false;  // a variable in it took its default
  bool local_tag = false;  // such as !Ref
  // An unresolved text that stands for a value of any shape. Each of its members, and its one item, is opaque
  // too.
  bool opaque = false;
  Place place;
  std::string name;  // the nearest key above it
  std::string value;
  std::string written;  // before variables were expanded; empty if it has none
  std::vector<NodePtr> items;
  Members members;

  explicit operator bool() const { return kind != Kind::kNull; }

  // These read null as empty, and throw on any other wrong type.
  const Node& operator[](std::string_view key) const;
  // For formats that ignore the case of keys. Underscores are ignored too. Two such keys are an error.
  // It reads every key, so it must not be called on one node for each of many others.
  [[nodiscard]] const Node& loose(std::string_view key) const;
  [[nodiscard]] const Members& map() const;
  [[nodiscard]] const std::vector<NodePtr>& list() const;
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] std::optional<bool> boolean() const;

  // For what is not graded, where a wrong type counts as absent. The path's keys are joined by dots.
  [[nodiscard]] const Node& peek(std::string_view path) const;

  [[nodiscard]] const std::string& as_written() const { return written.empty() ? value : written; }
  // "user is 'root'", for a report.
  [[nodiscard]] std::string describe() const;
  // On one line, in a form that is both YAML and JSON.
  [[nodiscard]] std::string flow() const;
};

// A string as both YAML and JSON read it.
std::string flow_string(std::string_view text);

}  // namespace ironctl::scan
