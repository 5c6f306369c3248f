#pragma once

#include "base/path.hpp"

namespace ironctl {

// A file or directory of the host, shown in the sandbox.
struct Mount {
  HostPath source;
  GuestPath destination;
  bool writable = false;
  // Nothing changes it while a sandbox lives, so gVisor may cache it.
  bool immutable = false;

  // Shows the host's path at the same path.
  static Mount in_place(const HostPath& path, bool writable = false) {
    return {path, same_in_guest(path), writable};
  }
  [[nodiscard]] bool is_in_place() const { return destination == same_in_guest(source); }
  // Each throws unless the path lies within this mount.
  [[nodiscard]] GuestPath to_guest(const HostPath& path) const {
    return destination / path.relative_to(source);
  }
  [[nodiscard]] HostPath to_host(const GuestPath& path) const {
    return source / path.relative_to(destination);
  }

  bool operator==(const Mount&) const = default;
};

}  // namespace ironctl
