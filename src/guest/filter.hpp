#pragma once

#include <linux/filter.h>

#include "wire/messages.hpp"

namespace ironctl::guest {

// Each command has a second filter over the profile's. It inherits that from the init, which this gives it
// to, unless filter_for() has rules for commands: then they are all in that one.
void install_second_filter(const wire::Setup& setup);

enum class Role {
  kCommand,
  kRoot,
  kCallTracer,  // such as strace
};

// What the profile allows only for the init's sake, and what a process of that role must not do. Empty if
// there is nothing.
std::vector<sock_filter> filter_for(Role role, const wire::Setup& setup);

}  // namespace ironctl::guest
