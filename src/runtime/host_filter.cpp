#include "runtime/host_filter.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

#include <cerrno>

#include "base/call_filter.hpp"

namespace ironctl {

// Go makes only the calls that take a directory. Linux ignores these bits in a mkdir.
std::vector<sock_filter> filter_for_host_writes(std::optional<uint32_t> only_owner) {
  using Test = CallFilter::Test;
  constexpr uint32_t kFchmodat2 = 452;
  const auto setid_in = [](int argument) { return Test{argument, Test::kHasAnyBit, S_ISUID | S_ISGID}; };
  CallFilter filter;
  filter.fail(SYS_fchmod, EPERM, {setid_in(1)});
  for (const uint32_t call : {uint32_t{SYS_fchmodat}, kFchmodat2, uint32_t{SYS_mknodat}})
    filter.fail(call, EPERM, {setid_in(2)});
  filter.fail(SYS_openat, EPERM, {{2, Test::kHasAnyBit, O_CREAT | (O_TMPFILE & ~O_DIRECTORY)}, setid_in(3)});
  for (const auto& [call, owner] : {std::pair{SYS_fchown, 1}, {SYS_fchownat, 2}}) {
    if (only_owner)
      filter.fail(call, EPERM, {{owner, Test::kDiffers, *only_owner}, {owner, Test::kDiffers, UINT32_MAX}});
  }
  return filter.compiled();
}

}  // namespace ironctl
