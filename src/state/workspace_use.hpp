#pragma once

#include <string>

#include "base/fd.hpp"

namespace ironctl {

// Tells other sandboxes, for as long as it lives, that this one is running commands in a writable workspace.
// Nobody waits for anybody: it only lets a result warn that file locks were not shared.
class WorkspaceUse {
 public:
  WorkspaceUse(const std::string& state, const std::string& workspace);

  // Whether another sandbox has run a command there at any moment since this was made.
  [[nodiscard]] bool overlapped() const;

 private:
  // Each user holds a shared lock on the file, and on arrival writes a token of its own into it.
  Fd file_;
  std::string token_;
  bool found_others_ = false;
};

}  // namespace ironctl
