#pragma once

#include "image/store.hpp"

// The two images that need no import.
namespace ironctl {

void unpack_builtin(const Store& store);
void unpack_host(const Store& store);

}  // namespace ironctl
