#include "guest/filter.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/call_filter.hpp"
#include "base/error.hpp"

namespace ironctl::guest {
namespace {

using Test = CallFilter::Test;

// Calls from this number on are newer than any that the gVisor in Debian has.
constexpr uint32_t kFirstUnknownCall = SYS_epoll_pwait2 + 1;

// gVisor judges a call before a tracer sees it, and not again. A tracer that can both stop a process at a
// call and set its registers could so make any call at all. Each process gets one of the two.
void restrain_tracing(CallFilter& filter, bool may_stop_at_calls) {
  // Not every architecture's headers name these.
  constexpr uint32_t kSetRegisters = 13;
  constexpr uint32_t kOldSetOptions = 21;
  constexpr uint32_t kEmulateCall = 31;
  constexpr uint32_t kEmulateStep = 32;
  constexpr uint32_t kSetCallInfo = 0x4212;
  using Requests = std::vector<uint32_t>;
  for (const uint32_t request : may_stop_at_calls
                                    ? Requests{PTRACE_POKEUSER, kSetRegisters, PTRACE_SETREGSET, kSetCallInfo}
                                    : Requests{PTRACE_SYSCALL, kEmulateCall, kEmulateStep})
    filter.fail(SYS_ptrace, EPERM, {{0, Test::kEquals, request}});
  // A filter of the tracee's own could stop it too.
  for (const uint32_t request : Requests{PTRACE_SETOPTIONS, PTRACE_SEIZE, kOldSetOptions})
    filter.fail(SYS_ptrace, EPERM,
                {{0, Test::kEquals, request}, {3, Test::kHasAnyBit, PTRACE_O_TRACESECCOMP}});
}

// What root makes is the user's already, and that id stands for somebody else among root's.
void pass_over_gifts_to_user(CallFilter& filter, uint32_t user) {
  filter.fail(SYS_fchownat, 0, {{2, Test::kEquals, user}});
  filter.fail(SYS_fchown, 0, {{1, Test::kEquals, user}});
#ifdef SYS_chown
  for (const uint32_t call : {SYS_chown, SYS_lchown}) filter.fail(call, 0, {{1, Test::kEquals, user}});
#endif
}

// The profile's filter can answer only EPERM, while programs fall back to an older call only at ENOSYS.
void add_common_rules(CallFilter& filter) {
  filter.fail_from(kFirstUnknownCall, ENOSYS);
  // These two take their flags in memory, where no filter can see them.
  filter.fail(SYS_clone3, ENOSYS);
  filter.fail(SYS_openat2, ENOSYS);
  // gVisor 20240729 answers EBADF for a symlink, and `ls -l` complains of each.
  // Only libselinux asks with this size, and gVisor has no labels.
  constexpr uint32_t kLabelSize = 255;
  filter.fail(SYS_lgetxattr, EOPNOTSUPP, {{3, Test::kEquals, kLabelSize}});
  // Programs in Zig, such as opencode's screen, first try a standard stream at offset 0, and drop the offset
  // at ESPIPE. gVisor's terminal answers EINVAL, and then they print nothing.
  const auto refuse_offset = [&](uint32_t stream, std::initializer_list<uint32_t> calls) {
    for (const uint32_t call : calls)
      filter.fail(call, ESPIPE, {{0, Test::kEquals, stream}, {3, Test::kEquals, 0}});
  };
  refuse_offset(STDIN_FILENO, {SYS_preadv, SYS_preadv2});
  refuse_offset(STDOUT_FILENO, {SYS_pwritev, SYS_pwritev2});
  refuse_offset(STDERR_FILENO, {SYS_pwritev, SYS_pwritev2});
}

void add_rules_of(Role role, const wire::Setup& setup, CallFilter& filter) {
  for (const wire::CallRule& rule : setup.denied_to_commands) filter.answer(rule.number, rule.action);
  if (setup.refuses_setid) filter.fail_setid_modes();
  if (setup.root.writable) filter.fail(SYS_clone, EPERM, {{0, Test::kHasAnyBit, CLONE_NEWUSER}});
  if (setup.ptrace) restrain_tracing(filter, setup.traces_calls || role == Role::kCallTracer);
  if (role == Role::kRoot && setup.root.is_the_user && setup.command_uid != 0)
    pass_over_gifts_to_user(filter, setup.command_uid);
}

// At each fork, new thread and exec, gVisor runs every filter on 2,000 call numbers, which takes it about
// a millisecond. So the common rules are never a third filter.
bool commands_have_own_filter(const wire::Setup& setup) {
  CallFilter filter;
  add_rules_of(Role::kCommand, setup, filter);
  return !filter.compiled().empty();
}

}  // namespace

void install_second_filter(const wire::Setup& setup) {
  if (commands_have_own_filter(setup)) return;
  CallFilter filter;
  add_common_rules(filter);
  std::vector<sock_filter> steps = filter.compiled();
  const sock_fprog program{static_cast<uint16_t>(steps.size()), steps.data()};
  check(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0), "install the second seccomp filter");
}

std::vector<sock_filter> filter_for(Role role, const wire::Setup& setup) {
  CallFilter filter;
  if (commands_have_own_filter(setup)) add_common_rules(filter);
  add_rules_of(role, setup, filter);
  return filter.compiled();
}

}  // namespace ironctl::guest
