#pragma once

#include "scan/grade.hpp"

namespace ironctl::scan {

struct Change {
  Axis axis;
  std::string fix;  // in the source's syntax, or a sentence where nothing can be written
};

// One for each dimension that does not pass.
std::vector<Change> changes_for(const Report& report);

// All the changes of these containers, ready to apply. They have one syntax. Empty if none is needed,
// and for Syntax::kAdvised.
std::string fix_snippet(std::span<const Posture> postures);

// The line that says how to apply it.
std::string_view how_to_apply(Syntax syntax);

}  // namespace ironctl::scan
