#pragma once

#include "scan/input/node.hpp"

namespace ironctl::scan {

// Compose's variables. The process's environment is never asked, so a grade is the same everywhere.
class Variables {
 public:
  // What `outer` defines wins, as that of an including project does. It must outlive this.
  explicit Variables(Variables* outer = nullptr) : outer_(outer) {}

  // Takes the content of a .env file. A value may use the variables that were defined before it.
  void define(std::string_view dot_env, const std::string& path);

  // A copy with each value expanded, and kUnresolved for what is not known.
  NodePtr expand(const Node& node);

 private:
  struct Value {
    std::string text;
    bool defaulted = false;
  };

  [[nodiscard]] const Value* find(std::string_view name) const;
  Value read_value(std::string_view text, const Place& place);
  std::string expand_text(std::string_view text, Node& node, size_t depth);
  std::string substitute(std::string_view expression, Node& node, size_t depth);

  Variables* outer_;
  std::map<std::string, Value, std::less<>> values_;
  std::shared_ptr<size_t> produced_ = outer_ == nullptr ? std::make_shared<size_t>() : outer_->produced_;
};

}  // namespace ironctl::scan
