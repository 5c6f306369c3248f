#pragma once

#include <map>
#include <string>
#include <vector>

#include "image/image.hpp"
#include "policy/mount.hpp"

namespace ironctl {

// How a sandbox's root is put together. runsc creates a missing mount point in the host's folder, so where
// the image lacks one, the root is a small skeleton of this sandbox's own with the image's parts bound in.
struct RootLayout {
  struct Node {
    enum class Kind { kFolder, kFile, kSymlink, kHardLink };
    Kind kind;
    std::string target;  // of a link
  };

  // The image's rootfs, or a path within the bundle.
  std::string path;
  // By path in the sandbox. Empty if the image itself is the root.
  std::map<std::string, Node> skeleton;
  // Parents before their children.
  std::vector<Mount> mounts;
};

// Reads the image and the mounts' sources, and changes nothing.
RootLayout plan_root(const Image& image, std::vector<Mount> mounts);

void build_skeleton(const RootLayout& layout, const std::string& bundle);

}  // namespace ironctl
