#pragma once

#include "scan/input/node.hpp"

namespace ironctl::scan {

// Compose's variables. The process's environment is never asked, so a grade is the same everywhere.
class Variables {
 public:
  // The content of a .env file.
  explicit Variables(std::string_view dot_env = {});

  // A copy with each value expanded, and kUnresolved for what is not known.
  NodePtr expand(const Node& node);

 private:
  std::string expand_text(std::string_view text, Node& node, size_t depth);
  std::string substitute(std::string_view expression, Node& node, size_t depth);

  std::map<std::string, std::string, std::less<>> values_;
  size_t produced_ = 0;
};

}  // namespace ironctl::scan
