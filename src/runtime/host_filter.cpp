#include "runtime/host_filter.hpp"

#include <sys/syscall.h>

#include <cerrno>

#include "base/call_filter.hpp"

namespace ironctl {

std::vector<sock_filter> filter_for_host_writes(std::optional<uint32_t> only_owner) {
  using Test = CallFilter::Test;
  CallFilter filter;
  filter.fail_setid_modes();
  // Go makes no other calls for this.
  for (const auto& [call, owner] : {std::pair{SYS_fchown, 1}, {SYS_fchownat, 2}}) {
    if (only_owner)
      filter.fail(call, EPERM, {{owner, Test::kDiffers, *only_owner}, {owner, Test::kDiffers, UINT32_MAX}});
  }
  return filter.compiled();
}

}  // namespace ironctl
