#include "runtime/namespaced_process.hpp"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/spawn.hpp"
#include "runtime/quick_boot.hpp"

namespace ironctl {
namespace {

// The child is a copy of a threaded process, so it makes plain system calls and allocates nothing.
struct Child {
  const NamespacedProcess::Launch& launch;
  char* const* argv;
  char* const* environment;
  int parent;    // a pidfd
  int go;        // readable once the ids are mapped
  int failures;  // closed by a successful exec

  struct Failure {
    const char* action;  // a literal, which is at the same address in the parent
    int code;
  };

  void require(long result, const char* action) const {
    if (result >= 0) return;
    const Failure failure{action, errno};
    ::_exit(::write(failures, &failure, sizeof failure) < 0 ? 2 : 1);
  }

  // Checked after every request for the death signal, which does nothing if the parent is gone already.
  void follow_parent(int wait_ms) const {
    require(::prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to its owner");
    std::array<pollfd, 2> events{{{parent, POLLIN, 0}, {go, POLLIN, 0}}};
    require(TEMP_FAILURE_RETRY(::poll(events.data(), events.size(), wait_ms)), "wait for the id mapping");
    if (events[0].revents != 0) ::_exit(1);
  }

  void seal(const std::string& source, const std::string& path, bool writable) const {
    // The root is a mount already, and one laid over it would not be seen.
    if (path.size() > 1)
      require(::mount(source.c_str(), path.c_str(), nullptr, MS_BIND | MS_REC, nullptr),
              "bind a mount's source");
    mount_attr change{};
    (writable ? change.attr_clr : change.attr_set) = MOUNT_ATTR_RDONLY;
    const long result = ::syscall(SYS_mount_setattr, AT_FDCWD, path.c_str(), writable ? 0 : AT_RECURSIVE,
                                  &change, sizeof change);
    // What the host itself has read-only stays so.
    if (!writable) require(result, "make a mount read-only (this needs Linux 5.12)");
  }

  [[noreturn]] void run() const {
    // Out of reach of the terminal's signals, which the owner passes on itself.
    require(::setsid(), "start a session");
    for (const Fd& tasks : launch.cgroup.task_files) require(::write(tasks.get(), "0", 1), "join a cgroup");
    follow_parent(-1);
    require(::syscall(SYS_setresgid, 0, 0, 0), "become root in the user namespace");
    require(::syscall(SYS_setresuid, 0, 0, 0), "become root in the user namespace");
    // A change of ids clears the death signal.
    follow_parent(0);
    require(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "detach the mount namespace");
    for (const auto& [path, source] : launch.read_only_views) seal(source, path, false);
    for (const auto& [path, writable] : launch.seals) seal(path, path, writable);
    for (const auto& [path, options] : launch.tmpfs)
      require(::mount("tmpfs", path.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, options.c_str()),
              "make room for the root");
    require(::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr),
            "mount /proc in a user namespace");
    if (launch.argv.empty()) ::_exit(0);
    // runsc mounts /proc again, which Linux allows only while one mount of it has nothing covered. If the
    // host refuses either of these, the guest only misjudges its memory.
    if (!launch.meminfo.empty() &&
        ::mount("proc", "/proc/driver", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0)
      ::mount(launch.meminfo.c_str(), "/proc/meminfo", nullptr, MS_BIND, nullptr);

    require(::sched_setaffinity(0, sizeof launch.cores, &launch.cores), "choose the sandbox's cores");
    require(::chdir(launch.directory.c_str()), "enter the bundle");
    for (int fd = 0; fd < 3; ++fd) require(::dup2(launch.stdio[fd], fd), "connect the control socket");
    require(::syscall(SYS_close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC),
            "close inherited files (this needs Linux 5.12)");
    speed_up_runsc_boot();
    const sock_fprog filter{static_cast<uint16_t>(launch.filter.size()),
                            const_cast<sock_filter*>(launch.filter.data())};
    if (filter.len > 0)
      require(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0), "filter what runsc writes");
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::umask(022);
    require(::execve(argv[0], argv, environment), "run runsc");
    ::_exit(1);
  }
};

}  // namespace

NamespacedProcess::NamespacedProcess(const Launch& launch) {
  // Nothing else of the caller's: the variables may hold credentials.
  const std::vector<std::string> variables{"PATH=" + launch.search_path};
  const std::vector<char*> environment = c_strings(variables);
  const std::vector<char*> argv = c_strings(launch.argv);
  const ProcessHandle parent = ProcessHandle::open(::getpid());
  check(parent.fd(), "open a pidfd (this needs Linux 5.12)");
  const Event go;
  Pipe failures = make_pipe();

  int handle = -1;
  clone_args arguments{
      .flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_PIDFD |
               (launch.cgroup.directory ? CLONE_INTO_CGROUP : 0),
      .pidfd = reinterpret_cast<uintptr_t>(&handle),
      .exit_signal = SIGCHLD,
      .cgroup = static_cast<uint64_t>(std::max(launch.cgroup.directory.get(), 0)),
  };
  pid_ = static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
  // Not through check(): here ENOSPC means a sysctl's limit, and no disk.
  if (pid_ < 0) throw os_error(errno == ENOSPC ? EUSERS : errno, "create a user namespace");
  if (pid_ == 0)
    Child{launch, argv.data(), environment.data(), parent.fd(), go.fd(), failures.write.get()}.run();
  handle_ = ProcessHandle(Fd(handle));
  failures.write.reset();

  try {
    launch.ids.install(pid_);
    go.raise();
    Child::Failure failure{};
    if (read_some(failures.read.get(), {reinterpret_cast<char*>(&failure), sizeof failure}, "from runsc") ==
        sizeof failure) {
      throw os_error(failure.code, failure.action);
    }
  } catch (const std::exception&) {
    end();
    throw;
  }
}

void NamespacedProcess::kill() const {
  handle_.signal(SIGKILL);
}

int NamespacedProcess::end() {
  if (exit_code_ < 0) {
    kill();
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
    exit_code_ = exit_code_of(status);
  }
  return exit_code_;
}

}  // namespace ironctl
