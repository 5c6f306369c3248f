#include "clients/syntax/document.hpp"

#include <fmt/core.h>

#include <map>
#include <span>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "clients/syntax/removal.hpp"

namespace ironctl::clients {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Whether the edit would take away anything between a list's items but punctuation.
bool drops_comment(const Change& change, const Edit& edit) {
  if (change.old == nullptr || !change.old->is_list()) return false;
  for (const Splice& splice : edit) {
    for (size_t at = splice.begin; at < splice.end; ++at) {
      const auto holds_it = [at](const Node& item) { return item.begin <= at && at < item.end; };
      if ((change.text[at] == '#' || change.text[at] == '/') &&
          std::none_of(change.old->items.begin(), change.old->items.end(), holds_it))
        return true;
    }
  }
  return false;
}

Node with_change(Node root, const Change& change) {
  Node* parent = &root;
  for (size_t depth = 1; depth < change.parents.size(); ++depth)
    parent = &parent->items.at(change.parents[depth] - change.parents[depth - 1]->items.data());
  std::erase_if(parent->items, [&](const Node& item) { return item.key == change.item.key; });
  parent->items.push_back(change.item);
  return root;
}

// Drops the maps and lists on the path that are empty, and first, if asked, the item at its end.
Node without(Node node, std::span<const std::string> path, bool drop_item) {
  const auto item = std::ranges::find(node.items, path[0], &Node::key);
  if (item == node.items.end() || (path.size() == 1 && !drop_item)) return node;
  if (path.size() > 1) *item = without(std::move(*item), path.subspan(1), drop_item);
  if (path.size() == 1 || (item->items.empty() && item->text.empty())) node.items.erase(item);
  for (size_t i = 0; node.is_list() && i < node.items.size(); ++i) node.items[i].key = std::to_string(i);
  return node;
}

}  // namespace

bool same_value(const Node& a, const Node& b) {
  if (a.kind != b.kind || a.text != b.text || a.items.size() != b.items.size()) return false;
  std::map<std::string_view, const Node*> others;
  for (const Node& item : b.items) others[item.key] = &item;
  return std::all_of(a.items.begin(), a.items.end(), [&](const Node& item) {
    return others.contains(item.key) && same_value(item, *others[item.key]);
  });
}

Document::Document(const Syntax& syntax, std::string_view bytes)
    : syntax_(syntax),
      mark_(bytes.starts_with(kByteOrderMark) ? kByteOrderMark : ""),
      text_(bytes.substr(mark_.size())) {
  if (contains(text_, {"\0", 1}) || decode_text_file(text_) != text_)
    throw Error("it is not UTF-8 text. Save it as UTF-8");
  root_ = syntax_.read(text_);
  if (!root_.is_map()) throw Error("it holds a list or a single value, and no settings");
}

const Node& Document::at(const KeyPath& path) const {
  const Node* node = &root_;
  for (const std::string& key : path) node = &(*node)[key];
  return *node;
}

void Document::set(const KeyPath& path, Node value) {
  if (same_value(at(path), value)) return;
  Change change{.text = text_, .parents = {&root_}, .old = root_.find(path[0])};
  while (change.parents.size() < path.size() && change.old != nullptr &&
         (change.old->is_map() || change.old->is_list())) {
    change.parents.push_back(change.old);
    change.old = change.old->find(path[change.parents.size() - 1]);
  }
  for (size_t depth = path.size() - 1; depth >= change.parents.size(); --depth) {
    Node map{.kind = Node::Kind::kMap};
    map.add(path[depth], std::move(value));
    value = std::move(map);
  }
  change.item = std::move(value);
  change.item.key = path[change.parents.size() - 1];

  const Node expected = with_change(root_, change);
  for (const Edit& edit : syntax_.spell(change)) {
    if (drops_comment(change, edit))
      throw Error(fmt::format("a comment inside {} would be lost. Move it out", quote(join(path, "."))));
    if (try_edit(edit, [&](const Node& root) { return same_value(root, expected); })) return;
  }
  throw Error(fmt::format("as it is laid out, {} cannot be set without changing something else",
                          quote(join(path, "."))));
}

void Document::remove(const KeyPath& path) {
  const Node& parent = at({path.begin(), path.end() - 1});
  const Node* item = parent.find(path.back());
  if (item == nullptr) return;
  const Node expected = without(root_, path, true);
  for (const Edit& edit : ways_to_remove(text_, parent, *item)) {
    if (try_edit(edit, [&](const Node& root) { return same_value(without(root, path, false), expected); }))
      return;
  }
  throw Error(fmt::format("as it is laid out, {} cannot be removed without changing something else",
                          quote(join(path, "."))));
}

bool Document::try_edit(const Edit& edit, const std::function<bool(const Node&)>& is_right) {
  std::string text = edited(edit);
  try {
    Node root = syntax_.read(text);
    if (!is_right(root)) return false;
    root_ = std::move(root);
  } catch (const Error& error) {
    log(LogLevel::kDebug, "one spelling of the edit is not valid", error);
    return false;
  }
  text_ = std::move(text);
  return true;
}

std::string Document::edited(const Edit& edit) const {
  const size_t first = end_of_line(text_, 0);
  const std::string ending = text_.compare(first, 2, "\r\n") == 0 ? "\r\n"
                             : text_[first] == '\r'               ? "\r"
                                                                  : "\n";
  std::string text;
  size_t kept = 0;
  for (const Splice& splice : edit) {
    text.append(text_, kept, splice.begin - kept);
    for (const char letter : splice.text) letter == '\n' ? text += ending : text += letter;
    kept = splice.end;
  }
  return text.append(text_, kept);
}

std::string on_one_line(const Node& value) {
  if (value.is_null()) return "null";
  if (value.kind == Node::Kind::kLiteral) return value.text;
  if (!value.is_map() && !value.is_list()) return string_literal(value.text);
  std::vector<std::string> items;
  items.reserve(value.items.size());
  for (const Node& item : value.items)
    items.push_back((value.is_map() ? string_literal(item.key) + ": " : "") + on_one_line(item));
  return value.is_map() ? "{" + join(items, ", ") + "}" : "[" + join(items, ", ") + "]";
}

bool is_identifier(std::string_view word) {
  return !word.empty() && std::isdigit(static_cast<unsigned char>(word[0])) == 0 &&
         std::all_of(word.begin(), word.end(),
                     [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
}

size_t start_of_line(std::string_view text, size_t at) {
  return text.substr(0, at).find_last_of("\r\n") + 1;
}

size_t end_of_line(std::string_view text, size_t at) {
  return std::min(text.find_first_of("\r\n", at), text.size());
}

std::vector<size_t> character_offsets(std::string_view text) {
  std::vector<size_t> offsets;
  for (size_t at = 0; at < text.size(); ++at) {
    if ((static_cast<unsigned char>(text[at]) & 0xc0) != 0x80) offsets.push_back(at);
  }
  offsets.push_back(text.size());
  return offsets;
}

}  // namespace ironctl::clients
