#pragma once

#include <set>

#include "checkpoint/baseline.hpp"

namespace ironctl {

// Copies the workspace without the `hidden` paths, by reflink where the file system can, and stores the
// baseline. Holes stay holes. Sockets, pipes and devices are left out, and so are setuid bits. A linked
// worktree or a submodule gets a repository of its own.
void make_copy(const WorkspaceCopy& copy, const Locations& locations, const std::set<HostPath>& hidden);

}  // namespace ironctl
