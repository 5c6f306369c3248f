#pragma once

#include "image/transfer/installer.hpp"

namespace ironctl {

// From an OCI layout, a `docker save` archive or a flat rootfs tar; "-" is stdin. With no tag, the images
// keep the names that they have there, or are named after the file.
std::vector<Installed> import_images(const Store& store, const std::string& path,
                                     const std::optional<std::string>& tag, const TransferOptions& options);

}  // namespace ironctl
