#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstdint>
#include <vector>

namespace ironctl {

// A seccomp filter that allows all but its rules, of which the first that matches decides. It is written out
// because libseccomp has no rule for a range of calls, and the guest does not link it. It does not test the
// architecture: another filter must.
class CallFilter {
 public:
  // Of the low half of an argument.
  struct Test {
    enum Kind { kEquals, kDiffers, kHasAnyBit };
    int argument;
    Kind kind;
    uint32_t value;
  };

  // If all tests pass.
  void answer(uint32_t call, uint32_t action, const std::vector<Test>& tests = {});
  // With 0, the call does nothing and succeeds.
  void fail(uint32_t call, uint32_t error, const std::vector<Test>& tests = {}) {
    answer(call, SECCOMP_RET_ERRNO | error, tests);
  }
  void fail_from(uint32_t first_call, uint32_t error);
  // With EPERM, each call that would give a file a setuid or setgid mode.
  void fail_setid_modes();

  // Empty if there is no rule.
  [[nodiscard]] std::vector<sock_filter> compiled() const;

 private:
  std::vector<sock_filter> steps_;
};

}  // namespace ironctl
