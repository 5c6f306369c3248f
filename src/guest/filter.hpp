#pragma once

#include <linux/filter.h>

#include "wire/messages.hpp"

namespace ironctl::guest {

// Stacks a seccomp filter on the profile's, for what the profile cannot say: runsc answers every denial
// with EPERM, while libc falls back to an older call only on ENOSYS.
// Where the setup says so, it also refuses setuid and setgid modes, which would reach the host despite
// nosuid, and some requests of ptrace.
void install_second_filter(const wire::Setup& setup);

// A filter that applies these rules and allows all else. Empty if there are none.
std::vector<sock_filter> compile_filter(const std::vector<wire::CallRule>& rules);

}  // namespace ironctl::guest
