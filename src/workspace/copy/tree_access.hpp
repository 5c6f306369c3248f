#pragma once

#include <functional>

#include "base/path.hpp"
#include "workspace/copy/baseline.hpp"

// Reaching files in the copy or the workspace, both of which may change at any moment. No symlink is
// followed.
namespace ironctl {

constexpr size_t kMaxTreeDepth = 256;

// Opens an entry that a command may have made unreadable for its owner.
Fd open_forcing(int parent, const std::string& name, int flags);

struct Place {
  Fd parent;  // empty if a parent directory is missing or is no directory
  std::string name;
  RelPath obstacle;  // the path of what is there instead of a directory
};
// `on_missing` may create a directory.
Place locate(const Fd& root, const RelPath& path,
             const std::function<void(int, const std::string&)>& on_missing = {});

// Reads the entry to its end, showing each piece to `each`.
Version read_version(int parent, const std::string& name,
                     const std::function<void(std::string_view)>& each = {});
// Reads it only if it might be equal.
bool has_version(const Place& place, const Version& version);

}  // namespace ironctl
