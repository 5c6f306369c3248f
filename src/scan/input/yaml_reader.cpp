#include <fmt/core.h>
#include <yaml.h>

#include <algorithm>

#include "scan/input/documents.hpp"
#include "scan/input/tree_builder.hpp"

namespace ironctl::scan {
namespace {

std::string text_of(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

Node make_node(Node::Kind kind, const yaml_char_t* tag) {
  Node node{.kind = kind};
  const std::string name = text_of(tag);
  if (name == "!reset") node.tag = Node::Tag::kReset;
  if (name == "!override") node.tag = Node::Tag::kOverride;
  node.local_tag = name.size() > 1 && name[0] == '!';
  return node;
}

Node make_scalar(const yaml_event_t& event) {
  const auto& scalar = event.data.scalar;
  Node node = make_node(Node::Kind::kText, scalar.tag);
  node.value.assign(reinterpret_cast<const char*>(scalar.value), scalar.length);
  node.plain = scalar.style == YAML_PLAIN_SCALAR_STYLE && text_of(scalar.tag) != YAML_STR_TAG;
  const std::string_view word = node.value;
  if (text_of(scalar.tag) == YAML_NULL_TAG ||
      (node.plain && (word.empty() || word == "~" || word == "null" || word == "Null" || word == "NULL")))
    node.kind = Node::Kind::kNull;
  return node;
}

Error syntax_error(const yaml_parser_t& parser, std::string_view text, const TreeBuilder& builder) {
  const std::string problem = parser.problem == nullptr ? "out of memory" : parser.problem;
  if (parser.error == YAML_READER_ERROR) {
    const std::string_view before = text.substr(0, parser.problem_offset);
    return builder.place(1 + std::count(before.begin(), before.end(), '\n'))
        .error(problem + ". Save the file as UTF-8 text");
  }
  const std::string context = parser.context == nullptr ? ""
                                                        : fmt::format(" {} (from line {})", parser.context,
                                                                      parser.context_mark.line + 1);
  const bool tab = parser.problem_mark.index < text.size() && text[parser.problem_mark.index] == '\t';
  return builder.place(parser.problem_mark.line + 1)
      .error("bad YAML: " + problem + context + (tab ? ". Indent with spaces, not tabs" : ""));
}

}  // namespace

void read_yaml(std::string_view text, const std::string& name, const DocumentSink& sink) {
  yaml_parser_t parser;
  if (yaml_parser_initialize(&parser) == 0) throw Error("out of memory");
  const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> parser_owner(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  TreeBuilder builder(name);
  while (true) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) throw syntax_error(parser, text, builder);
    const std::unique_ptr<yaml_event_t, void (*)(yaml_event_t*)> event_owner(&event, yaml_event_delete);
    const size_t line = event.start_mark.line + 1;
    switch (event.type) {
      case YAML_SCALAR_EVENT:
        builder.add(make_scalar(event), line, text_of(event.data.scalar.anchor));
        break;
      case YAML_SEQUENCE_START_EVENT:
        builder.add(make_node(Node::Kind::kList, event.data.sequence_start.tag), line,
                    text_of(event.data.sequence_start.anchor));
        break;
      case YAML_MAPPING_START_EVENT:
        builder.add(make_node(Node::Kind::kMap, event.data.mapping_start.tag), line,
                    text_of(event.data.mapping_start.anchor));
        break;
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT:
        builder.close();
        break;
      case YAML_ALIAS_EVENT:
        builder.alias(text_of(event.data.alias.anchor), line);
        break;
      case YAML_DOCUMENT_END_EVENT:
        if (const NodePtr document = builder.take_document(); *document) sink(document);
        break;
      case YAML_STREAM_END_EVENT:
        return;
      default:
        break;
    }
  }
}

}  // namespace ironctl::scan
