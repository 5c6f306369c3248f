#include "runtime/quick_boot.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <sys/eventfd.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstddef>

namespace ironctl {
namespace {

// runsc starts itself three times in a row, and each time registers for a memory barrier that only its KVM
// platform uses. Refused, that platform takes the global barrier, as the others always do.
void refuse_private_barrier() {
  std::array<sock_filter, 6> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{steps.size(), steps.data()};
  ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0);
}

// gVisor moves its stdio to descriptor 256, and Linux makes a threaded process wait when its table grows.
// A child's table is as large as its highest descriptor needs, so runsc inherits one that leads nowhere.
void enlarge_descriptor_table() {
  constexpr int kLastOfTable = 511;
  ::fcntl(::eventfd(0, EFD_CLOEXEC), F_DUPFD, kLastOfTable);
}

// gVisor puts its stub at a random place near the top of its address space, where Linux maps Go's gigabyte
// of reserves too. One boot in a thousand lands in them, and older releases then try each page after it.
void map_from_below() {
  constexpr unsigned kOnlyAsk = 0xffffffff;
  const int current = ::personality(kOnlyAsk);
  if (current >= 0) ::personality(current | ADDR_COMPAT_LAYOUT);
}

}  // namespace

void speed_up_runsc_boot() {
  refuse_private_barrier();
  enlarge_descriptor_table();
  map_from_below();
}

}  // namespace ironctl
