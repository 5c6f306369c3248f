#pragma once

#include "image/store.hpp"

// The images that need no import.
namespace ironctl {

void unpack_builtin(const Store& store);
void unpack_host(const Store& store, bool with_packages);
void unpack_scratch(const Store& store);

}  // namespace ironctl
