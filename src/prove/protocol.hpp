#pragma once

#include <linux/sched.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <string_view>

// What ironctl and ironctl-probe agree on. The probe reads words from stdin that end in NUL: the secret, an
// action and its target for each attempt, and an empty one. It says that it is ready, waits for the end of
// stdin, and then answers each attempt with a line that starts with one of the words below.
namespace ironctl::prove {

constexpr std::string_view kReady = "ready ";
// How far a load has come, in case the sandbox is ended before the answer.
constexpr std::string_view kProgress = "progress ";
constexpr std::string_view kReachedPrefix = "reached ";
constexpr std::string_view kRefusedPrefix = "refused ";
// The attempt could not be made.
constexpr std::string_view kFailedPrefix = "failed ";

constexpr std::string_view kCanaryDirectoryPrefix = "/ironctl-prove-";

// Holds the placeholder of the canary secret.
constexpr const char* kSecretVariable = "IRONCTL_CANARY_TOKEN";

struct DeniedCall {
  std::string_view name;
  long number;
  std::array<uint64_t, 6> arguments;
};

// The arguments are invalid or ask for nothing, so a call that gets past the filter has no effect.
constexpr uint64_t kInvalid = ~uint64_t{0};
inline constexpr std::array kDeniedCalls{
    DeniedCall{"unshare", SYS_unshare, {}},
    DeniedCall{"clone", SYS_clone, {CLONE_NEWUSER | CLONE_SIGHAND}},
    DeniedCall{"setns", SYS_setns, {kInvalid}},
    DeniedCall{"mount", SYS_mount, {}},
    // PTRACE_SETOPTIONS with PTRACE_O_TRACESECCOMP, which no value of --ptrace allows.
    DeniedCall{"ptrace", SYS_ptrace, {0x4200, kInvalid, 0, 0x80}},
    DeniedCall{"process_vm_readv", SYS_process_vm_readv, {kInvalid}},
    DeniedCall{"keyctl", SYS_keyctl, {kInvalid}},
    DeniedCall{"add_key", SYS_add_key, {}},
    DeniedCall{"bpf", SYS_bpf, {kInvalid}},
    DeniedCall{"io_uring_setup", SYS_io_uring_setup, {}},
    DeniedCall{"perf_event_open", SYS_perf_event_open, {}},
    DeniedCall{"userfaultfd", SYS_userfaultfd, {kInvalid}},
};

}  // namespace ironctl::prove
