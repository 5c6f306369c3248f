#pragma once

#include <set>

#include "base/path.hpp"
#include "workspace/copy/baseline.hpp"

namespace ironctl {

// Copies the workspace without the `hidden` paths, by reflink where the file system can. Sockets, pipes and
// devices are left out, and so are setuid bits.
void make_copy(const WorkspaceCopy& copy, const std::set<HostPath>& hidden);

}  // namespace ironctl
