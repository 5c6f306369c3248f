#pragma once

#include "image/transfer/installer.hpp"

namespace ironctl {

// Writes an OCI archive, verifying each blob on the way. "-" is stdout. A file appears whole or not at all.
void export_image(const Store& store, const std::string& name, const std::string& path,
                  const TransferOptions& options);

}  // namespace ironctl
