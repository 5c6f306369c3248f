#pragma once

#include "wire/messages.hpp"

namespace ironctl::guest {

// Asks the kernel how this process is contained. Call it before adding the second seccomp filter, which
// would hide a missing first one.
wire::Report observe_containment();

}  // namespace ironctl::guest
