#pragma once

#include <cstdint>
#include <string>

namespace ironctl {

// Copies an entry and all below it, following no symlink. Whatever is no
// file, directory or symlink is left out. Throws once `budget` bytes are used up.
void copy_tree(int from, const std::string& name, int to, const std::string& new_name, uint64_t& budget);

}  // namespace ironctl
