#include <fmt/core.h>
#include <yaml.h>

#include <set>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "clients/syntax/syntax.hpp"

namespace ironctl::clients {
namespace {

using Kind = Node::Kind;

std::string text_of(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

class YamlReader {
 public:
  explicit YamlReader(std::string_view text) : offsets_(character_offsets(text)) {
    if (yaml_parser_initialize(&parser_) == 0) throw Error("out of memory");
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  YamlReader(const YamlReader&) = delete;
  ~YamlReader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  Node read() {
    next();
    if (next() == YAML_STREAM_END_EVENT) return {.kind = Kind::kMap};
    next();
    Node root = read_node(0);
    next();
    if (next() != YAML_STREAM_END_EVENT) throw here("there is a second YAML document. Keep one");
    return root.kind == Kind::kNull && root.begin == root.end ? Node{.kind = Kind::kMap} : root;
  }

 private:
  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    const std::string problem = parser_.problem == nullptr ? "out of memory" : parser_.problem;
    if (parser_.error == YAML_READER_ERROR) throw Error(problem + ". Save it as UTF-8 text");
    throw Error(fmt::format("not valid YAML: line {}: {}", parser_.problem_mark.line + 1, problem));
  }

  [[nodiscard]] Error here(std::string_view problem) const {
    return Error(fmt::format("line {}: {}", event_.start_mark.line + 1, problem));
  }
  [[nodiscard]] size_t offset(const yaml_mark_t& mark) const {
    return offsets_[std::min(mark.index, offsets_.size() - 1)];
  }

  Node read_node(size_t depth) {
    if (depth > kMaxJsonDepth)
      throw here(fmt::format("it is nested deeper than the limit of {} levels", kMaxJsonDepth));
    Node node{.begin = offset(event_.start_mark), .end = offset(event_.end_mark)};
    if (event_.type == YAML_ALIAS_EVENT) {
      node.kind = Kind::kLiteral;
      node.text = text_of(event_.data.alias.anchor);
      node.shared = true;
      if (!anchors_.contains(node.text)) throw here(fmt::format("there is no anchor {}", quote(node.text)));
    } else if (event_.type == YAML_SCALAR_EVENT) {
      const auto& scalar = event_.data.scalar;
      node.shared = note_anchor(scalar.anchor);
      node.text.assign(reinterpret_cast<const char*>(scalar.value), scalar.length);
      const bool null = node.text.empty() || node.text == "~" || to_lower(node.text) == "null";
      node.kind = null && scalar.style == YAML_PLAIN_SCALAR_STYLE ? Kind::kNull : Kind::kText;
    } else {
      const bool map = event_.type == YAML_MAPPING_START_EVENT;
      node.kind = map ? Kind::kMap : Kind::kList;
      node.shared = note_anchor(map ? event_.data.mapping_start.anchor : event_.data.sequence_start.anchor);
      node.bracketed = map ? event_.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE
                           : event_.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
      read_items(node, depth + 1);
      // A block's own end mark lies past the comments that follow it.
      node.end = node.bracketed ? offset(event_.end_mark) : node.items.back().end;
    }
    return node;
  }

  void read_items(Node& node, size_t depth) {
    std::set<std::string> keys;
    while (next() != (node.is_map() ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT)) {
      Node first = read_node(depth);
      if (node.is_list()) {
        node.append(std::move(first));
        continue;
      }
      if (!keys.insert(first.text).second)
        throw here(fmt::format("the key {} appears twice. Remove one", quote(first.text)));
      next();
      node.add(first.text, read_node(depth));
      node.items.back().key_begin = first.begin;
      node.items.back().key_end = first.end;
    }
  }

  bool note_anchor(const yaml_char_t* anchor) {
    if (anchor != nullptr) anchors_.insert(text_of(anchor));
    return anchor != nullptr;
  }

  std::vector<size_t> offsets_;
  std::set<std::string> anchors_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
};

Node read_yaml(std::string_view text) {
  return YamlReader(text).read();
}

std::string yaml_key_text(const std::string& key) {
  const bool reserved = contains(" y n yes no on off true false null ", " " + to_lower(key) + " ");
  return is_identifier(key) && !reserved ? key : string_literal(key);
}

bool takes_lines(const Node& value) {
  return !value.items.empty() && (value.is_map() || value.items[0].is_map());
}

// Each line begins with its line break.
std::string block(const Node& collection, size_t column, size_t step) {
  std::string lines;
  for (const Node& item : collection.items) {
    lines += "\n" + std::string(column, ' ');
    if (collection.is_list()) {
      lines += "- " + std::string(trim(block(item, column + 2, step)));
    } else {
      lines += yaml_key_text(item.key) + ":" +
               (takes_lines(item) ? block(item, column + step, step) : " " + on_one_line(item));
    }
  }
  return lines;
}

size_t column_of(std::string_view text, size_t at) {
  return at - start_of_line(text, at);
}

size_t indentation_step(std::string_view text, const Node& root) {
  for (const Node& item : root.items) {
    if (item.is_map() && !item.bracketed && column_of(text, item.begin) > column_of(text, item.key_begin))
      return column_of(text, item.begin) - column_of(text, item.key_begin);
  }
  return 2;
}

// Reading back cannot show what an alias or a merge would make of the change.
void refuse_shared(const Change& change) {
  const auto is_shared = [](const Node* node) { return node != nullptr && node->shared; };
  if (std::any_of(change.parents.begin(), change.parents.end(), is_shared) || is_shared(change.old) ||
      (change.old == nullptr && change.parents.back()->find("<<") != nullptr)) {
    throw Error("its servers are written with a YAML anchor, alias or merge, so an edit could reach further");
  }
}

std::vector<Edit> spell_yaml(const Change& change) {
  refuse_shared(change);
  const std::string_view text = change.text;
  const Node& parent = *change.parents.back();
  const size_t step = indentation_step(text, *change.parents.front());
  const Node added{parent.kind, "", {change.item}};
  // A block scalar ends after its last line break.
  const auto last_letter = [&](const Node& node) { return text.find_last_not_of("\r\n", node.end - 1) + 1; };
  const auto open_up = [&](const Node& empty, const Node& content) {
    const size_t line = end_of_line(text, empty.end);
    return std::vector<Edit>{
        Edit{{text.find_last_not_of(' ', empty.begin - 1) + 1, empty.end, ""},
             {line, line, block(content, column_of(text, empty.key_begin) + step, step)}}};
  };

  if (const Node* old = change.old) {
    if (!parent.bracketed && takes_lines(change.item)) return open_up(*old, change.item);
    if (old->begin != old->end && (old->bracketed || old->items.empty()))
      return only({old->begin, last_letter(*old), on_one_line(change.item)});
    return only({old->key_end, last_letter(*old), ": " + on_one_line(change.item)});
  }
  if (parent.bracketed) {
    if (parent.items.empty() && end_of_line(text, parent.begin) >= parent.end && change.parents.size() > 1 &&
        !change.parents.end()[-2]->bracketed)
      return open_up(parent, added);
    const std::string item = on_one_line(added);
    const size_t at = parent.items.empty() ? parent.end - 1 : parent.items.back().end;
    return only({at, at, (parent.items.empty() ? "" : ", ") + item.substr(1, item.size() - 2)});
  }
  if (parent.items.empty()) {
    const size_t skipped = start_of_line(text, text.size()) == text.size() ? 1 : 0;
    return only({text.size(), text.size(), block(added, 0, step).substr(skipped) + "\n"});
  }
  const size_t at = end_of_line(text, last_letter(parent));
  const std::string lines = block(added, column_of(text, parent.begin), step);
  // The second is for a block scalar that keeps its last empty lines.
  return {Edit{{at, at, lines}}, Edit{{parent.end, parent.end, lines.substr(1) + "\n"}}};
}

}  // namespace

const Syntax kYaml{read_yaml, spell_yaml, size_t{1} << 20};

}  // namespace ironctl::clients
