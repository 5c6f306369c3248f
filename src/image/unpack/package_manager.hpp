#pragma once

#include "image/unpack/rootfs_builder.hpp"

namespace ironctl {

// Gives the image `host` the directories, accounts and sources that apt and the packages' scripts expect.
void furnish_for_package_manager(RootfsBuilder& builder);

// With no name or password in any URL.
std::string without_logins(std::string text);

}  // namespace ironctl
