#pragma once

#include <map>
#include <string>
#include <vector>

#include "image/image.hpp"
#include "policy/mount.hpp"

namespace ironctl {

// How a sandbox's root is put together. runsc creates a missing mount point in the host's directory, so where
// the image lacks one, the root is a small skeleton of this sandbox's own with the image's parts bound in.
struct RootLayout {
  struct Node {
    enum class Kind { kDirectory, kFile, kSymlink, kHardLink };
    Kind kind;
    std::string target;  // of a link
  };

  // The image's rootfs, or a path within the bundle.
  std::string path;
  // By path in the sandbox. Empty if the image itself is the root.
  std::map<std::string, Node> skeleton;
  // Parents before their children.
  std::vector<Mount> mounts;

  // Directories that nothing changes, by their places. They are bound into the root on the host's side, so
  // gVisor caches them as it does the root, and a writable root lies over them too.
  std::map<GuestPath, HostPath> grafts;

  // Symlinks, with their targets. The init makes those in /tmp, and the skeleton has the others.
  std::map<std::string, std::string> links;

  // Read-only mounts of the host's paths, made in the bundle under these names for runsc to mount from there.
  std::map<std::string, HostPath> views;
  // The mounts whose sources cannot be sealed, as another mount shows them, or a part of them, writable. With
  // the view of each.
  std::map<GuestPath, std::string> viewed;

  // The rest is for a sandbox whose init makes covers.
  struct PrivateMount {
    GuestPath destination;  // its name is also that of its source, in the bundle
    HostPath view_of;       // if set, it shows this read-only; if not, it is a writable directory
  };
  std::vector<PrivateMount> private_mounts;
  // Where runsc puts the mounts that belong within a writable one, for the init to take them from there. If
  // the host removed such a mount point during the boot, runsc would create it again.
  std::map<GuestPath, GuestPath> staged;

  [[nodiscard]] bool has_private_directory() const { return !private_mounts.empty(); }
};

// Reads the image and the mounts' sources, and changes nothing. A link is left out if its place is taken.
RootLayout plan_root(const Image& image, std::vector<Mount> mounts,
                     std::vector<RootLayout::PrivateMount> private_mounts = {},
                     const std::map<std::string, std::string>& links = {});

// runsc leaves a read-only mount writable on the host's side, and gVisor truncates a file there before it
// refuses the open. So the sources are made read-only in runsc's own mount namespace. This gives, parents
// first, each path to bind onto itself, and whether it stays writable.
std::map<std::string, bool> plan_seals(const std::vector<Mount>& mounts, const std::string& bundle);

// Creates the skeleton and the places of the views and private mounts.
void build_skeleton(const RootLayout& layout, const std::string& bundle);

}  // namespace ironctl
