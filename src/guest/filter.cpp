#include "guest/filter.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <span>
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
  void fail_for_argument(uint32_t call, int index, uint32_t value, uint32_t error) {
    load_call_number();
    add(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3));
    load_argument(index);
    fail_if(BPF_JEQ, value, error);
  }
  // Refuses the requests that stop a tracee at a system call, or else those that set its registers.
  void limit_ptrace(bool stops) {
    // Not every architecture's headers name them all.
    constexpr std::array<uint32_t, 3> kStops{PTRACE_SYSCALL, 31 /* SYSEMU */, 32 /* SYSEMU_SINGLESTEP */};
    constexpr std::array<uint32_t, 4> kWrites{PTRACE_POKEUSER, 13 /* SETREGS */, PTRACE_SETREGSET,
                                              0x4212 /* SET_SYSCALL_INFO */};
    constexpr std::array<uint32_t, 3> kWithOptions{PTRACE_SETOPTIONS, PTRACE_SEIZE, 21 /* OLDSETOPTIONS */};
    constexpr uint8_t kStepsOfOption = 4;
    const std::span<const uint32_t> refused = stops ? std::span<const uint32_t>(kStops) : kWrites;
    load_call_number();
    add(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0,
                 static_cast<uint8_t>(1 + 2 * refused.size() + (kStepsOfOption + 1) * kWithOptions.size())));
    load_argument(0);
    for (const uint32_t request : refused) fail_if(BPF_JEQ, request, EPERM);
    // A filter of the tracee's own could stop it too.
    for (const uint32_t request : kWithOptions) {
      add(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, kStepsOfOption));
      load_argument(3);
      fail_if(BPF_JSET, PTRACE_O_TRACESECCOMP, EPERM);
      load_argument(0);
    }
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
void install_second_filter(const wire::Setup& setup) {
  Program program;
  program.load_call_number();
  // These two take their flags in memory, where no filter can see them.
  program.fail_if(BPF_JEQ, SYS_clone3, ENOSYS);
  program.fail_if(BPF_JEQ, SYS_openat2, ENOSYS);
  program.fail_if(BPF_JGE, kFirstUnknownCall, ENOSYS);
  // gVisor of 2024 answers EBADF for a symlink, which `ls -l` prints. Only libselinux asks with this size,
  // and gVisor has no labels.
  constexpr uint32_t kLabelSize = 255;
  program.fail_for_argument(SYS_lgetxattr, 3, kLabelSize, EOPNOTSUPP);
  if (setup.forbid_syscall_stops || setup.forbid_register_writes)
    program.limit_ptrace(setup.forbid_syscall_stops);
  if (setup.forbid_setid) {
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
