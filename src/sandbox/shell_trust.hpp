#pragma once

#include "runtime/root_layout.hpp"

namespace ironctl {

// Whether the sandbox's shells are ours or the host's own, and so may run with nobody watching them.
bool has_trusted_shells(const Policy& policy, const Image& image, const RootLayout& root);

// Whether such an image's sh is known to wait for a script as the guest needs.
bool has_waiting_shell(const Image& image);

}  // namespace ironctl
