#pragma once

#include <functional>

#include "scan/input/node.hpp"

// Templates hold values that are known only when they are deployed. These become opaque nodes.
namespace ironctl::scan {

// What a report calls the node if it is an expression, and otherwise nothing.
using ExpressionTest = std::function<std::string(const Node&)>;

// A copy of the tree with each expression opaque.
NodePtr hide_expressions(const Node& node, const ExpressionTest& test);
NodePtr make_opaque(const std::string& name, const Place& place, std::string_view written);

// The test for a text with ${NAME} or {{NAME}} in it.
std::string placeholder_in(const Node& node);

}  // namespace ironctl::scan
