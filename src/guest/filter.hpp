#pragma once

namespace ironctl::guest {

// Stacks a seccomp filter on the profile's, for what the profile cannot say: runsc answers every denial
// with EPERM, while libc falls back to an older call only on ENOSYS.
void install_second_filter();

}  // namespace ironctl::guest
