#pragma once

#include <vector>

#include "base/fd.hpp"
#include "base/path.hpp"

namespace ironctl {

// Tells other sandboxes, for as long as it lives, that this one is running commands in a writable workspace.
// Nobody waits for anybody: it only lets a result warn that file locks were not shared. A workspace overlaps
// with itself, and with those above and below it.
class WorkspaceUse {
 public:
  // What one command saw of the others when it started.
  struct Observation {
    std::vector<uint64_t> tokens;
    bool others_present = false;
  };

  WorkspaceUse(const std::string& state, const HostPath& workspace);

  [[nodiscard]] Observation observe() const;
  // Whether another sandbox has run a command there at any moment since then.
  [[nodiscard]] bool overlapped_since(const Observation& start) const;

 private:
  // Each directory has two slots in one sparse file: for those who use it, and for those who use one below
  // it. A user holds a shared lock on its slots, and on arrival writes a random token into them.
  Fd file_;
  std::vector<off_t> others_slots_;
};

}  // namespace ironctl
