#include "guest/child.hpp"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "base/process.hpp"
#include "guest/identity.hpp"
#include "guest/observe.hpp"
#include "guest/raw_call.hpp"
#include "guest/terminal.hpp"

namespace ironctl::guest {
namespace {

constexpr size_t kStackSize = 32 << 10;

// As execvp would search, but in the command's PATH.
std::vector<std::string> paths_for(const wire::Start& request) {
  if (request.program.find('/') != std::string::npos) return {request.program};
  std::string_view search_path;
  for (const std::string_view variable : request.environment) {
    if (variable.starts_with("PATH=")) search_path = variable.substr(5);
  }
  std::vector<std::string> paths;
  for (size_t start = 0, end = 0; start <= search_path.size(); start = end + 1) {
    end = std::min(search_path.find(':', start), search_path.size());
    paths.push_back(std::string(end == start ? "." : search_path.substr(start, end - start)) + "/" +
                    request.program);
  }
  return paths;
}

[[noreturn]] void exit_with(int code) {
  while (true) raw_call(SYS_exit_group, code);
}

void set_limit(int resource, uint64_t value) {
  const rlimit limit{value, value};
  raw_call(SYS_prlimit64, 0, resource, &limit);
}

// `from` is never one of the first three, which are the init's own.
long copy_descriptor(long from, int to) {
#ifdef SYS_dup2
  return raw_call(SYS_dup2, from, to);
#else
  return raw_call(SYS_dup3, from, to);
#endif
}

}  // namespace

Child::Child(Plan plan)
    : plan_(std::move(plan)),
      paths_to_try_(paths_for(plan_.request)),
      argv_(c_strings(plan_.request.argv)),
      environment_(c_strings(plan_.request.environment)),
      stack_(std::make_unique_for_overwrite<char[]>(kStackSize)) {
  const auto entry = [](void* self) -> int { static_cast<Child*>(self)->run(); };
  if (plan_.root) ids_mapped_ = make_pipe();
  pid_ = check(
      ::clone(entry, stack_.get() + kStackSize, (plan_.root ? CLONE_NEWUSER : CLONE_VM) | SIGCHLD, this),
      "run", plan_.request.program);
  if (!plan_.root) return;
  try {
    plan_.root->map_ids(pid_);
    write_all(ids_mapped_.write.get(), "+", "to root's process");
  } catch (const Error&) {
    ::kill(pid_, SIGKILL);
    throw;
  }
  ids_mapped_ = {};
}

void Child::run() {
  raw_call(SYS_setsid);
  if (char mapped = 0; plan_.root) raw_call(SYS_read, ids_mapped_.read.get(), &mapped, 1);
  take_identity();
  // Before the filter, which would hide that the profile's is missing.
  if (const wire::Credentials seen = observe_credentials(); seen != plan_.approved) {
    unapproved_ = seen;
    if (plan_.root) require(-EPERM, "confine root as planned");
    exit_with(kCannotRun);
  }
  if (!plan_.filter.empty()) {
    const sock_fprog filter{static_cast<uint16_t>(plan_.filter.size()), plan_.filter.data()};
    require(raw_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "install a seccomp filter");
  }
  require(raw_call(SYS_chdir, plan_.request.directory.c_str()), "enter ", plan_.request.directory);
  if (plan_.root) take_account(plan_.root->account);
  // The init's own needs no call, which a profile may deny.
  if (plan_.request.umask != 022) raw_call(SYS_umask, plan_.request.umask);
  connect_stdio();
  const uint64_t no_signals = 0;
  raw_call(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, 0, sizeof no_signals);
  execute();
}

// A step that fails shows in the check that follows.
void Child::take_identity() const {
  set_limit(RLIMIT_RSS, plan_.lineage_mark);
  rlimit processes{};
  raw_call(SYS_prlimit64, 0, RLIMIT_NPROC, 0, &processes);
  set_limit(RLIMIT_NPROC, processes.rlim_max - std::min(processes.rlim_max, wire::kUncountedProcesses));
  raw_call(SYS_setresgid, plan_.uid, plan_.uid, plan_.uid);
  raw_call(SYS_setresuid, plan_.uid, plan_.uid, plan_.uid);
  const uint64_t kept = plan_.root ? plan_.root->capabilities : 0;
  for (int capability = 0; plan_.root && capability < 64; ++capability) {
    if ((kept >> capability & 1) == 0) raw_call(SYS_prctl, PR_CAPBSET_DROP, capability);
  }
  set_capabilities(kept);
}

void Child::take_account(const Account& account) const {
  if (account.uid == 0 && account.gid == 0 && account.groups.empty()) return;
  require(raw_call(SYS_setgroups, account.groups.size(), account.groups.data()), "take the user's groups");
  require(raw_call(SYS_setresgid, account.gid, account.gid, account.gid), "take that group");
  require(raw_call(SYS_setresuid, account.uid, account.uid, account.uid), "become that user");
}

void Child::connect_stdio() const {
  if (plan_.request.terminal.rows > 0)
    require(raw_call(SYS_ioctl, plan_.stdio[0], TIOCSCTTY), "take the terminal");
  for (int fd = 0; fd < 3; ++fd) require(copy_descriptor(plan_.stdio[fd], fd), "connect a stream");
  if (plan_.dev_tty >= 0) copy_descriptor(plan_.dev_tty, kTerminalDescriptor);
}

void Child::execute() const {
  long failure = -ENOENT;
  for (const std::string& path : paths_to_try_) {
    const long result = raw_call(SYS_execve, path.c_str(), argv_.data(), environment_.data());
    if (result == -ENOENT || result == -ENOTDIR) continue;
    failure = result;
    if (result != -EACCES) break;
  }
  require(failure, "run ", plan_.request.program);
  exit_with(kCannotRun);
}

void Child::require(long result, std::string_view action, std::string_view subject) const {
  if (result >= 0) return;
  constexpr size_t kLongestSubject = 4096;
  const char* reason = ::strerrordesc_np(static_cast<int>(-result));
  for (const std::string_view part :
       std::initializer_list<std::string_view>{"ironctl: cannot ", action, subject.substr(0, kLongestSubject),
                                               ": ", reason != nullptr ? reason : "", "\n"})
    raw_call(SYS_write, plan_.stdio[2], part.data(), part.size());
  exit_with(result == -ENOENT ? kNotFound : kCannotRun);
}

}  // namespace ironctl::guest
