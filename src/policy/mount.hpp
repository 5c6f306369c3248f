#pragma once

#include <string>

namespace ironctl {

// A file or directory of the host, shown in the sandbox.
struct Mount {
  std::string source;
  std::string destination;
  bool writable = false;
  // Nothing changes it while a sandbox lives, so gVisor may cache it.
  bool immutable = false;

  bool operator==(const Mount&) const = default;
};

}  // namespace ironctl
