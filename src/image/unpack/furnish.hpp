#pragma once

#include "image/unpack/rootfs_builder.hpp"

namespace ironctl {

// Adds, on top of an image's layers, what a container engine would supply at every start: the mount
// points, a name for the guest's user, and localhost. A run then needs to change nothing.
void furnish(RootfsBuilder& builder);

// So that the name which furnish() has added gets into no layer.
bool is_account_table(std::string_view path);
std::string without_guest_account(const std::string& table);

}  // namespace ironctl
