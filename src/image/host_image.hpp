#pragma once

#include <string>
#include <vector>

#include "policy/mount.hpp"

namespace ironctl {

constexpr const char* kPackageDatabase = "/var/lib/dpkg/status";

// The image `host`: the host's /usr, and what is public of /etc. Its rootfs has only mount points, links, and
// copies: of the few generated files named here, and of the PackageSettings.
struct HostImage {
  // Changes whenever the rootfs would.
  std::string rootfs_id;
  std::vector<Mount> mounts;
  // Files and symlinks, each at the same path as on the host.
  std::vector<std::string> copies;

  // `with_packages` adds what apt and dpkg need to install more.
  static HostImage survey(bool with_packages);
};

// Those that everybody may read.
std::vector<std::string> apt_source_files();

}  // namespace ironctl
