#pragma once

#include "image/store.hpp"

namespace ironctl {

// Puts the layer that ships with ironctl into the store.
void unpack_builtin(const Store& store);

}  // namespace ironctl
