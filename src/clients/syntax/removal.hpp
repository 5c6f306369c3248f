#pragma once

#include "clients/syntax/syntax.hpp"

namespace ironctl::clients {

// Ways to take an item out of the text, in any of the syntaxes, best first. As with Syntax::spell, none is
// trusted before its result has been read back.
std::vector<Edit> ways_to_remove(std::string_view text, const Node& parent, const Node& item);

}  // namespace ironctl::clients
