#pragma once

#include <string>

namespace ironctl {

// One line of what a command changed.
struct ChangedFile {
  std::string name;    // from the workspace's root; a directory's ends in a slash
  std::string status;  // "added", "modified" or "deleted"

  void visit(auto& field) { field(name, status); }
};

}  // namespace ironctl
