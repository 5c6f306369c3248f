#pragma once

#include <map>
#include <set>

#include "wire/files.hpp"
#include "workspace/shown_mounts.hpp"

namespace ironctl {

// Each is a descriptor of gVisor's on the host.
constexpr size_t kMostCovers = 5000;

// What is to be covered, by the host's paths.
struct CoverWishes {
  std::set<HostPath> hidden;
  std::set<HostPath> read_only;
  std::map<HostPath, std::string> own_versions;  // each with its name in own_versions_in_guest()
  std::set<HostPath> pinned;
  // Mounts that runsc has made in the init's private directory, by where they belong.
  std::map<GuestPath, GuestPath> staged;
  // The guest's root could rename what lies above a mount, and later covers would then miss their paths.
  bool pins_root = false;
};

// In the init's private directory. The first is a read-only mount of that one of the shown mounts.
GuestPath read_only_view_in_guest(size_t mount);
GuestPath own_versions_in_guest();

// A pure function. The covers are sorted, and include a pin for each directory above one, or above a mount's
// source, that a command could rename: the next sandbox would look for these in the wrong place.
// Throws past kMostCovers.
std::vector<wire::Cover> plan_covers(const ShownMounts& shown, const CoverWishes& wishes);

}  // namespace ironctl
