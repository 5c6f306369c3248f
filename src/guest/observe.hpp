#pragma once

#include "wire/messages.hpp"

namespace ironctl::guest {

// Asks the kernel about the calling process. It uses only raw_call(), so a Child may call it. What cannot be
// learned is given a value that fails the host's check.
wire::Credentials observe_credentials();

bool kernel_is_gvisor();

// What all processes here have in common, and the init's own credentials. `command` is left for a Child.
wire::Report observe_sandbox();

}  // namespace ironctl::guest
