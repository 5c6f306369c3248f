#pragma once

#include "image/unpack/rootfs_builder.hpp"

namespace ironctl {

// Adds, on top of an image's layers, what a container engine would supply at every start: the mount
// points, a name for the guest's user, and localhost. A run then needs to change nothing.
void furnish(RootfsBuilder& builder);

}  // namespace ironctl
