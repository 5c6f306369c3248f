#pragma once

#include <set>

#include "workspace/copy/baseline.hpp"

namespace ironctl {

// Copies the workspace without the `hidden` paths, by reflink where the file system can. Sockets, pipes and
// devices are left out, and so are setuid bits.
void make_copy(const WorkspaceCopy& copy, const std::set<std::string>& hidden);

}  // namespace ironctl
