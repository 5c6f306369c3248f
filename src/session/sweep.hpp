#pragma once

#include <string>

namespace ironctl {

// Removes what killed processes have left, and logs their commands as killed. It never throws.
void sweep_leftovers(const std::string& state);

}  // namespace ironctl
