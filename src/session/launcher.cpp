#include "session/launcher.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "base/process.hpp"
#include "base/spawn.hpp"
#include "base/text.hpp"
#include "session/supervisor_main.hpp"
#include "wire/channel.hpp"

// Both ends are one build, so this format may change freely. The structured bindings make it a compile error
// to add a member and not send it, which could leave a sandbox with less than its policy asks.
namespace ironctl::wire {

template <PathSide Side>
struct Fields<AbsolutePath<Side>> {
  static void visit(const AbsolutePath<Side>& path, Encoder& field) { field(path.str()); }
  static void visit(AbsolutePath<Side>& path, Decoder& field) {
    std::string text;
    field(text);
    path = AbsolutePath<Side>(text);
  }
};

template <>
struct Fields<Policy> {
  static void visit(Policy& policy, auto& field) {
    auto& [profile, base_profile, image, pull_missing, plain_http, timeout, memory, cpus, pids, tmp_size,
           require_cgroups, max_output, seccomp_source, seccomp, env, user, runsc, shell, workspace,
           workspace_mode, mounts, deny_paths, package_cache, home, checkpoints, checkpoint_interval, network,
           allow_hosts, allow_presets, allow_urls, secrets, published, forwarded, ssh_agent, ssh_agent_socket,
           ca_paths, saved_hosts_file, shared, shared_idle, ptrace, toolchains, writable_root, root_size,
           caller, workspace_alias, source_files, origins] = policy;
    field(profile, base_profile, image, pull_missing, plain_http, timeout, memory, cpus, pids, tmp_size,
          require_cgroups, max_output, seccomp_source, seccomp, env, user, runsc, shell, workspace,
          workspace_mode, mounts, deny_paths, package_cache, home, checkpoints, checkpoint_interval, network,
          allow_hosts, allow_presets, allow_urls, secrets, published, forwarded, ssh_agent, ssh_agent_socket,
          ca_paths, saved_hosts_file, shared, shared_idle, ptrace, toolchains, writable_root, root_size,
          caller, workspace_alias, source_files, origins);
  }
};

template <>
struct Fields<SeccompProfile> {
  static void visit(SeccompProfile& profile, auto& field) {
    auto& [name, json, init_only] = profile;
    field(name, json, init_only);
  }
};

template <>
struct Fields<SeccompProfile::Denial> {
  static void visit(SeccompProfile::Denial& denial, auto& field) {
    auto& [call, action] = denial;
    field(call, action);
  }
};

template <>
struct Fields<Mount> {
  static void visit(Mount& mount, auto& field) {
    auto& [source, destination, writable, immutable] = mount;
    field(source, destination, writable, immutable);
  }
};

template <>
struct Fields<Locations> {
  static void visit(Locations& locations, auto& field) {
    auto& [store, state, cache, config] = locations;
    field(store, state, cache, config);
  }
};

template <>
struct Fields<SupervisorOrders> {
  static void visit(SupervisorOrders& orders, auto& field) {
    auto& [session, record, label, fingerprint, first_notes, idle_limit, owned] = orders;
    auto& [image, profile, workspace, deny_paths, policy_files, flags, directory, transient, verifier,
           supervisor, supervisor_birth, ended, reason, notes, live_workspace] = record;
    field(session, label, fingerprint, first_notes, idle_limit, owned);
    field(image, profile, workspace, deny_paths, policy_files, flags, directory, transient, verifier,
          supervisor, supervisor_birth, ended, reason, notes, live_workspace);
  }
};

}  // namespace ironctl::wire

namespace ironctl {
namespace {

// The supervisor's first byte, unless that starts the message of a failure.
constexpr char kReady = '\0';

std::vector<std::string> supervisor_environment() {
  std::vector<std::string> variables = own_environment();
  const auto set = [&](const std::string& name, const std::string& value) {
    std::erase_if(variables, [&](const std::string& variable) { return variable_name(variable) == name; });
    variables.push_back(name + "=" + value);
  };
  // Nobody sees a supervisor's troubles otherwise.
  set("IRONCTL_LOG", environment_variable("IRONCTL_LOG").value_or("warn"));
  // It leaves the current directory.
  if (const auto runsc = environment_variable("IRONCTL_RUNSC");
      runsc && contains(*runsc, "/") && !runsc->starts_with('/'))
    set("IRONCTL_RUNSC", current_dir() + "/" + *runsc);
  return variables;
}

void send_quietly(const Fd& socket, std::string_view bytes) {
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

}  // namespace

SupervisorHandle::SupervisorHandle(SandboxFactory& factory, const Policy& policy,
                                   const SupervisorOrders& orders, Fd lock) {
  // First, so that the supervisor inherits the claim. It could not make one while it shares our cgroup.
  std::ignore = factory.cgroups();
  auto [ours, theirs] = make_socket_pair();
  channel_ = std::move(ours);
  const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  const std::vector<std::string> argv{std::string(kSupervisorName)};
  // Not by its path, where an upgrade may have put another build.
  const pid_t parent = spawn({.program = "/proc/self/exe",
                              .argv = argv,
                              .environment = supervisor_environment(),
                              .stdio = {theirs.get(), (lock ? lock : null).get(), null.get()},
                              .new_session = true});
  theirs.reset();
  lock.reset();
  TEMP_FAILURE_RETRY(::waitpid(parent, nullptr, 0));

  wire::Encoder encoder;
  encoder(policy, factory.locations(), orders);
  wire::send_message(channel_, encoder.take());
}

void SupervisorHandle::await_ready(const Watcher& watcher) {
  while (!is_readable(channel_.get())) {
    Poller poller;
    if (watcher) watcher(poller);
    poller.wake_on(channel_.get());
    poller.wait();
  }
  char first = kReady;
  if (::read(channel_.get(), &first, 1) != 1)
    throw Error("the supervisor died while the session was starting");
  if (first != kReady) throw Error(first + read_to_end(channel_.get(), "the supervisor's answer"));
}

void SupervisorHandle::ask_to_stop() const {
  ::shutdown(channel_.get(), SHUT_WR);
}

const SupervisorHandle::Farewell& SupervisorHandle::await_end() {
  const std::lock_guard lock(mutex_);
  if (!farewell_) {
    const std::string bytes = read_to_end(channel_.get(), "the supervisor's answer");
    farewell_ = bytes.empty() ? Farewell{std::string(kSupervisorKilled)} : wire::decode<Farewell>(bytes);
  }
  return *farewell_;
}

LauncherChannel::LauncherChannel() {
  // The launcher reaps the first process at once. The second is nobody's child, so it leaves no zombie, and
  // an editor that kills its server's descendants does not take a shared sandbox from other callers.
  if (check(::fork(), "detach the supervisor") != 0) ::_exit(0);
  ::prctl(PR_SET_NAME, std::string(kSupervisorName).c_str());
  // A pipe that the caller's caller waits on must not stay open here.
  ::syscall(SYS_close_range, 3, ~0U, 0);
  channel_ = duplicate(STDIN_FILENO);
  lock = duplicate(STDOUT_FILENO);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO})
    check(::dup2(STDERR_FILENO, fd), "detach the supervisor");
  check(::chdir("/"), "leave the current directory");

  const std::string bytes = wire::receive_message(channel_);
  wire::Decoder{bytes}(policy, locations, orders);
}

void LauncherChannel::report_ready() const {
  send_quietly(channel_, {&kReady, 1});
}

void LauncherChannel::report_failure(std::string_view message) const {
  send_quietly(channel_, message);
}

void LauncherChannel::report_end(const SupervisorHandle::Farewell& farewell) const {
  send_quietly(channel_, wire::encode(farewell));
}

}  // namespace ironctl
