#pragma once

#include <optional>

#include "policy/mount.hpp"

namespace ironctl {

// The mounts through which a sandbox sees the host's own files, and the way between their paths and its own.
class ShownMounts {
 public:
  struct Place {
    size_t mount;  // its position in all()
    GuestPath path;
  };

  void add(Mount mount) { mounts_.push_back(std::move(mount)); }
  [[nodiscard]] const std::vector<Mount>& all() const { return mounts_; }
  [[nodiscard]] std::vector<HostPath> writable_sources() const;

  [[nodiscard]] bool shows(const HostPath& path) const;
  // Whether it is shown, or is above something that is.
  [[nodiscard]] bool involves(const HostPath& directory) const;
  // Everywhere that the sandbox sees this path.
  [[nodiscard]] std::vector<Place> places_of(const HostPath& path) const;
  [[nodiscard]] std::optional<HostPath> to_host(const GuestPath& path) const;

 private:
  std::vector<Mount> mounts_;
};

}  // namespace ironctl
