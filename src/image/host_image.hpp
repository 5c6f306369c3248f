#pragma once

#include <string>
#include <vector>

#include "policy/mount.hpp"

namespace ironctl {

// The image `host`: the host's /usr, and as little of /etc as programs need. Its rootfs has only mount
// points, links, and copies of a few public files.
struct HostImage {
  // Changes whenever the rootfs would.
  std::string rootfs_id;
  std::vector<Mount> mounts;
  // Files and symlinks, each at the same path as on the host.
  std::vector<std::string> copies;

  static HostImage survey();
};

}  // namespace ironctl
