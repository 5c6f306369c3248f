#include "base/call_filter.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>

namespace ironctl {

// Each rule starts and ends with the call's number loaded.
void CallFilter::answer(uint32_t call, uint32_t action, const std::vector<Test>& tests) {
  auto to_last_step = static_cast<uint8_t>(2 * tests.size() + 1);
  const auto whole = static_cast<uint8_t>(to_last_step + (tests.empty() ? 0 : 1));
  steps_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, whole));
  for (const Test& test : tests) {
    to_last_step -= 2;
    // On the little-endian machines that gVisor runs on.
    const auto low_half =
        static_cast<uint32_t>(offsetof(seccomp_data, args) + test.argument * sizeof(uint64_t));
    steps_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, low_half));
    sock_filter jump = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, test.value, 0, 0);
    if (test.kind == Test::kHasAnyBit) jump.code = BPF_JMP | BPF_JSET | BPF_K;
    (test.kind == Test::kDiffers ? jump.jt : jump.jf) = to_last_step;
    steps_.push_back(jump);
  }
  steps_.push_back(BPF_STMT(BPF_RET | BPF_K, action));
  if (!tests.empty()) steps_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
}

void CallFilter::fail_from(uint32_t first_call, uint32_t error) {
  steps_.push_back(BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, first_call, 0, 1));
  steps_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
}

// Linux ignores these bits in a mkdir.
void CallFilter::fail_setid_modes() {
  constexpr uint32_t kFchmodat2 = 452;
  const auto setid_in = [](int argument) { return Test{argument, Test::kHasAnyBit, S_ISUID | S_ISGID}; };
  const auto creates = [](int argument) {
    return Test{argument, Test::kHasAnyBit, O_CREAT | (O_TMPFILE & ~O_DIRECTORY)};
  };
  fail(SYS_fchmod, EPERM, {setid_in(1)});
  for (const uint32_t call : {uint32_t{SYS_fchmodat}, kFchmodat2, uint32_t{SYS_mknodat}})
    fail(call, EPERM, {setid_in(2)});
  fail(SYS_openat, EPERM, {creates(2), setid_in(3)});
#ifdef SYS_open
  for (const uint32_t call : {SYS_chmod, SYS_creat, SYS_mknod}) fail(call, EPERM, {setid_in(1)});
  fail(SYS_open, EPERM, {creates(1), setid_in(2)});
#endif
}

std::vector<sock_filter> CallFilter::compiled() const {
  if (steps_.empty()) return {};
  std::vector<sock_filter> program{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  program.insert(program.end(), steps_.begin(), steps_.end());
  program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  return program;
}

}  // namespace ironctl
