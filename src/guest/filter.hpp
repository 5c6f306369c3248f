#pragma once

#include <linux/filter.h>

#include "wire/messages.hpp"

namespace ironctl::guest {

// For the init and all that it starts, over the profile's filter. That one can answer only EPERM, while
// programs fall back to an older call only at ENOSYS.
void install_second_filter();

enum class Role {
  kCommand,
  kRoot,
  kCallTracer,  // such as strace
};

// What the profile allows only for the init's sake, and what a process of that role must not do. Empty if
// there is nothing.
std::vector<sock_filter> filter_for(Role role, const wire::Setup& setup);

}  // namespace ironctl::guest
