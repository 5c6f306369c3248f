#pragma once

#include <string>
#include <vector>

namespace ironctl {

// Sweeps each workspace's store. Removes one that is damaged, or whose workspace is gone and which has not
// changed for 30 days. Returns a line for each that it removed or had to pass over.
std::vector<std::string> prune_stores(const std::string& state);

// What the files at and below the path take on disk.
uint64_t bytes_below(int directory, const std::string& name);

}  // namespace ironctl
