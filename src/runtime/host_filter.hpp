#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace ironctl {

// A seccomp filter for runsc itself, where a sandbox can write to the host. No file there then gets a setuid
// or setgid mode, which nosuid would not prevent, or another owner than `only_owner`, whatever the guest may
// do.
std::vector<sock_filter> filter_for_host_writes(std::optional<uint32_t> only_owner);

}  // namespace ironctl
