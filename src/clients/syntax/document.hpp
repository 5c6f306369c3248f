#pragma once

#include <functional>

#include "clients/syntax/syntax.hpp"

namespace ironctl::clients {

using KeyPath = std::vector<std::string>;

// However each is spelled.
bool same_value(const Node& a, const Node& b);

// The text of a settings file. An edit keeps every byte that it does not need to change.
class Document {
 public:
  Document(const Syntax& syntax, std::string_view bytes);

  [[nodiscard]] const Node& at(const KeyPath& path) const;
  // Makes the maps on the way. Throws unless the new text reads as the old one with just this change.
  void set(const KeyPath& path, Node value);
  // With the same care. A table that is spelled only by its members may go with the last of them.
  void remove(const KeyPath& path);
  [[nodiscard]] std::string bytes() const { return mark_ + text_; }

 private:
  // Returns false, and changes nothing, unless the new text is valid and `is_right`.
  bool try_edit(const Edit& edit, const std::function<bool(const Node&)>& is_right);
  [[nodiscard]] std::string edited(const Edit& edit) const;

  const Syntax& syntax_;
  std::string mark_;
  std::string text_;
  Node root_;
};

}  // namespace ironctl::clients
