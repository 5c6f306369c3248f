#pragma once

#include "workspace/quarantine.hpp"

namespace ironctl {

// A note on each path that git tracks, and takes for deleted because the quarantine has it. `items` are those
// that commands cannot see, the oldest first. `index` is the path of the workspace's.
std::vector<std::string> notes_on_missing_files(const std::vector<Quarantine::Item>& items,
                                                const HostPath& workspace, const std::string& index);

}  // namespace ironctl
