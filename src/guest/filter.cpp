#include "guest/filter.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstddef>
#include <vector>

#include "base/error.hpp"

namespace ironctl::guest {
namespace {

// Calls from this number on are newer than any that the gVisor in Debian has.
constexpr uint32_t kFirstUnknownCall = SYS_epoll_pwait2 + 1;

class Program {
 public:
  void load_call_number() { add(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))); }
  // Returns `error` if the loaded value passes the test, and goes on otherwise.
  void fail_if(uint16_t test, uint32_t value, uint32_t error) {
    add(BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1));
    add(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
  }
  void install() {
    add(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog program{static_cast<uint16_t>(steps_.size()), steps_.data()};
    check(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0), "install the second seccomp filter");
  }

 private:
  void add(const sock_filter& step) { steps_.push_back(step); }

  std::vector<sock_filter> steps_;
};

}  // namespace

// Written out because libseccomp has no rule for a range of calls. The architecture needs no test: the
// profile's filter kills any other.
void install_second_filter() {
  Program program;
  program.load_call_number();
  // These two take their flags in memory, where no filter can see them.
  program.fail_if(BPF_JEQ, SYS_clone3, ENOSYS);
  program.fail_if(BPF_JEQ, SYS_openat2, ENOSYS);
  program.fail_if(BPF_JGE, kFirstUnknownCall, ENOSYS);
  program.install();
}

}  // namespace ironctl::guest
