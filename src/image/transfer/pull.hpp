#pragma once

#include "image/transfer/installer.hpp"

namespace ironctl {

// Layers that the store has are not downloaded again.
std::vector<Installed> pull_image(const Store& store, const std::string& name, bool plain_http,
                                  const TransferOptions& options);

}  // namespace ironctl
