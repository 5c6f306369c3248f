#pragma once

#include <sys/stat.h>

// A sandbox's own version of a file is a mount point, and cannot be removed. It counts as removed while it is
// empty and has this modification time, which any write ends. The host and the library in git both keep to
// that.
namespace ironctl::wire {

constexpr timespec kRemovedFileTime{1'000'003, 0};

constexpr bool counts_as_removed(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_size == 0 && status.st_mtim.tv_sec == kRemovedFileTime.tv_sec;
}

}  // namespace ironctl::wire
