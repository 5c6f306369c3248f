#include "guest/filter.hpp"

#include <fcntl.h>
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
  // Returns `action` if the loaded value passes the test, and goes on otherwise.
  void return_if(uint16_t test, uint32_t value, uint32_t action) {
    add(BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1));
    add(BPF_STMT(BPF_RET | BPF_K, action));
  }

  void fail_if(uint16_t test, uint32_t value, uint32_t error) {
    return_if(test, value, SECCOMP_RET_ERRNO | error);
  }
  // For an open call, `flags` is the argument that says whether the mode counts.
  void forbid_setid(uint32_t call, int mode, int flags = -1) {
    constexpr uint32_t kCreates = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
    const uint8_t rest = flags < 0 ? 3 : 5;
    load_call_number();
    add(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, rest));
    if (flags >= 0) {
      load_argument(flags);
      add(BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, kCreates, 0, 3));
    }
    load_argument(mode);
    fail_if(BPF_JSET, S_ISUID | S_ISGID, EPERM);
  }
  std::vector<sock_filter> finish() {
    add(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    return std::move(steps_);
  }

 private:
  // Its low half, on the little-endian machines that gVisor runs on.
  void load_argument(int index) {
    add(BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 static_cast<uint32_t>(offsetof(seccomp_data, args) + index * sizeof(uint64_t))));
  }
  void add(const sock_filter& step) { steps_.push_back(step); }

  std::vector<sock_filter> steps_;
};

}  // namespace

// Written out because libseccomp has no rule for a range of calls. The architecture needs no test: the
// profile's filter kills any other.
void install_second_filter(bool forbid_setid) {
  Program program;
  program.load_call_number();
  // These two take their flags in memory, where no filter can see them.
  program.fail_if(BPF_JEQ, SYS_clone3, ENOSYS);
  program.fail_if(BPF_JEQ, SYS_openat2, ENOSYS);
  program.fail_if(BPF_JGE, kFirstUnknownCall, ENOSYS);
  if (forbid_setid) {
    program.forbid_setid(SYS_fchmod, 1);
    for (const uint32_t call : {SYS_fchmodat, SYS_mkdirat, SYS_mknodat}) program.forbid_setid(call, 2);
    program.forbid_setid(SYS_openat, 3, 2);
#ifdef SYS_open
    for (const uint32_t call : {SYS_chmod, SYS_creat, SYS_mkdir, SYS_mknod}) program.forbid_setid(call, 1);
    program.forbid_setid(SYS_open, 2, 1);
#endif
  }
  std::vector<sock_filter> steps = program.finish();
  const sock_fprog filter{static_cast<uint16_t>(steps.size()), steps.data()};
  check(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0), "install the second seccomp filter");
}

std::vector<sock_filter> compile_filter(const std::vector<wire::CallRule>& rules) {
  if (rules.empty()) return {};
  Program program;
  program.load_call_number();
  for (const wire::CallRule& rule : rules) program.return_if(BPF_JEQ, rule.number, rule.action);
  return program.finish();
}

}  // namespace ironctl::guest
