#pragma once

#include <string>

namespace ironctl {

// A copied file has a new ctime, so git would read it again. This puts that ctime into the new copy's index,
// for each file that the source still has exactly as the index describes it. No sandbox may have run there.
void carry_index_times(const std::string& source, const std::string& copy);

}  // namespace ironctl
