#include "scan/input/expressions.hpp"

#include "base/text.hpp"

namespace ironctl::scan {

NodePtr make_opaque(const std::string& name, const Place& place, std::string_view written) {
  auto node = std::make_shared<Node>(Node{.kind = Node::Kind::kText,
                                          .opaque = true,
                                          .place = place,
                                          .name = name,
                                          .value = {kUnresolved},
                                          .written = std::string(written.substr(0, 256))});
  node->items.push_back(std::make_shared<Node>(*node));
  return node;
}

NodePtr hide_expressions(const Node& node, const ExpressionTest& test) {
  if (const std::string written = test(node); !written.empty())
    return make_opaque(node.name, node.place, written);
  auto copy = std::make_shared<Node>(node);
  for (NodePtr& item : copy->items) item = hide_expressions(*item, test);
  for (auto& [key, member] : copy->members) member = hide_expressions(*member, test);
  return copy;
}

std::string placeholder_in(const Node& node) {
  return contains(node.value, "${") || contains(node.value, "{{") ? node.value : "";
}

}  // namespace ironctl::scan
