#include "sandbox/sandbox.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/spawn.hpp"
#include "base/text.hpp"
#include "runtime/diagnosis.hpp"
#include "sandbox/containment.hpp"
#include "sandbox/shell_trust.hpp"
#include "sandbox/spec.hpp"
#include "state/estop.hpp"
#include "state/run_record.hpp"

namespace ironctl {
namespace {

constexpr std::chrono::seconds kBootTime{30};
constexpr std::chrono::seconds kTimeAwake{5};

std::string read_waiting(const Fd& socket) {
  std::string text(64 * kKiB, '\0');
  text.resize(std::max<ssize_t>(::recv(socket.get(), text.data(), text.size(), MSG_DONTWAIT), 0));
  return text;
}

}  // namespace

bool make_ready(std::unique_ptr<Sandbox>& sandbox, const std::function<std::unique_ptr<Sandbox>()>& boot,
                const Watcher& watcher) {
  for (int attempts = 4;; --attempts) {
    try {
      sandbox = boot();
      return sandbox->await_ready(watcher);
    } catch (const Error& error) {
      if (error.code() != ESTALE || attempts == 1) throw;
      // First, or the next one would see its stray mount points.
      sandbox.reset();
    }
  }
}

Sandbox::Sandbox(Blueprint blueprint)
    : blueprint_(std::move(blueprint)),
      run_dir_(blueprint_.locations.state),
      limits_(blueprint_.policy, blueprint_.cgroups, run_dir_.name()),
      mount_point_cleanup_(blueprint_.root.mounts, blueprint_.ids) {
  // Sockets, because a guest process could reopen a pipe through /proc/1/fd.
  auto [ours, theirs] = make_socket_pair();
  // With room for a whole window, a flood of output wakes both ends less often.
  const int room = wire::kWindow;
  for (const Fd* end : {&ours, &theirs}) ::setsockopt(end->get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  link_.emplace(std::move(ours), [this](const wire::Frame& frame) { handle(frame); });
  refuse_if_estop_set(blueprint_.locations.state);
  gateway_.emplace(blueprint_.policy, *link_);
  try {
    launch(theirs);
  } catch (const Error& error) {
    fail_boot(error.what());
  }
  // Again now that the record is there, as an emergency stop sets its switch first and then reads the
  // records.
  refuse_if_estop_set(blueprint_.locations.state);
  // After the launch, so that asking git costs no time.
  send_setup();
}

void Sandbox::send_setup() {
  const Policy& policy = blueprint_.policy;
  wire::Setup setup{.lasting = !blueprint_.session.empty(),
                    .proxy = policy.network != Network::kDeny,
                    .forbid_setid = policy.writes_to_host()};
  if (!policy.workspace.empty()) {
    if (policy.writes_to_host()) git_ = GitIdentity::for_workspace(policy);
    setup.git_config = git_.as_config(wire::kGitIgnorePath);
    setup.git_ignore = git_.ignored + "\n" + blueprint_.view->hidden_in_workspace();
  }
  link_->send(wire::Type::kSetup, 0, wire::encode(setup));
  link_->flush();
}

void Sandbox::launch(const Fd& control) {
  const std::string bundle = real_path(run_dir_.path());
  build_skeleton(blueprint_.root, bundle);
  write_file(bundle + "/config.json", make_spec(blueprint_.policy, blueprint_.root));
  // Made here so that they are this user's, whoever runsc runs as.
  make_dirs(absolute_path(kRunscState, bundle));
  write_file(absolute_path(kRunscLog, bundle), "");
  run_dir_.record_cgroups(limits_.cgroup().directories());

  auto [ours, theirs] = make_socket_pair();
  runsc_output_ = std::move(ours);
  const std::vector<Mount>& mounts = blueprint_.root.mounts;
  const NamespacedProcess::Launch launch{
      .argv = blueprint_.runsc.run_command(
          {.bundle = bundle,
           .name = name(),
           .rootless = blueprint_.ids.rootless(),
           .mounts_immutable =
               std::all_of(mounts.begin(), mounts.end(), [](const Mount& mount) { return mount.immutable; }),
           .mount_count = mounts.size(),
           .open_files = most_open_files()}),
      .directory = bundle,
      .search_path = blueprint_.runsc.program_directories(),
      .stdio = {control.get(), theirs.get(), theirs.get()},
      .seals = plan_seals(mounts, bundle),
      .ids = blueprint_.ids,
      .cgroup = limits_.cgroup().create(blueprint_.policy),
      .cores = limits_.boot_cores(),
      .umask = kRunscUmask,
  };
  in_background_ = blueprint_.ahead;
  if (in_background_) limits_.cgroup().set_background(true);
  blueprint_.parent_thread.call([&] { process_.emplace(launch); });
  const Policy& policy = blueprint_.policy;
  RunRecord{name(),
            bundle,
            blueprint_.session,
            image().name,
            policy.profile,
            policy.network,
            policy.published.size(),
            policy.memory,
            policy.cpus,
            std::time(nullptr),
            ::getpid(),
            process_->pid(),
            start_time_of(process_->pid())}
      .save();
}

void Sandbox::fail_boot(const std::string& symptom) {
  // A mount's source may have gone from under runsc.
  blueprint_.view->refuse_if_stale();
  std::string said;
  if (process_) {
    process_->end();
    if (limits_.out_of_memory()) {
      throw Error(fmt::format("the sandbox did not start: gVisor cannot boot in {} of memory. Raise --memory",
                              format_size(blueprint_.policy.memory)));
    }
    said = summarise_runsc_log(try_read_file(absolute_path(kRunscLog, run_dir_.path())).value_or("") + "\n" +
                               read_waiting(runsc_output_));
  }
  throw Error(explain_launch_failure(blueprint_.runsc, blueprint_.locations,
                                     said.empty() ? symptom : fmt::format("{} ({})", symptom, said)));
}

bool Sandbox::await_ready(const Watcher& watcher) {
  if (!is_booting()) return !killed_;
  const auto deadline = Clock::now() + kBootTime;
  while (!report_ && link_->connected() && !killed_) {
    if (Clock::now() >= deadline)
      fail_boot(fmt::format("runsc did not finish booting within {} s", kBootTime.count()));
    Poller poller;
    if (watcher) watcher(poller);
    poller.at(deadline, [] {});
    link_->watch(poller);
    poller.wait();
  }
  if (killed_) return false;
  refuse_if_estop_set(blueprint_.locations.state);
  blueprint_.view->refuse_if_stale();
  if (!link_->fault().empty()) fail_boot("what runsc started is not ironctl's guest: " + link_->fault());
  if (!report_) {
    // The socket closes a moment before the exit code is there.
    std::ignore = process_->has_ended(1000);
    fail_boot(fmt::format("runsc ended with code {} during the boot", process_->end()));
  }
  mount_point_cleanup_.note_end_of_boot();
  const std::string containment = check_containment(blueprint_.policy, *report_, limits_.describe());
  limits_.engage(process_->pid());
  containment_ = containment;
  return true;
}

void Sandbox::wake_for_news(Poller& poller) const {
  poller.on_readable(blueprint_.view->fd(), [] {});
  if (is_booting()) poller.on_readable(link_->fd(), [] {});
  if (sleep_at_) poller.at(*sleep_at_, [] {});
}

void Sandbox::get_ahead(bool expect_script) {
  if (sleep_at_ && Clock::now() >= *sleep_at_) {
    sleep_at_.reset();
    sleep_.set(process_->pid(), true);
  }
  if (!is_booting()) return;
  Poller poller;
  poller.at(Clock::now(), [] {});
  link_->watch(poller);
  poller.wait();
  if (!link_->connected()) {
    blueprint_.view->refuse_if_stale();
    throw Error("the boot failed");
  }
  if (!report_ || !await_ready()) return;
  call_up();
  const Policy& policy = blueprint_.policy;
  wire::Start expected;
  const bool trusted = has_trusted_shells(policy, image(), blueprint_.root);
  if (trusted && expect_script && has_waiting_shell(image())) {
    expected = start_message({.directory = callers_directory()}, policy, image());
  } else if (trusted) {
    expected.program = expect_script || image().bash.empty() ? image().shell : image().bash;
  }
  link_->send(wire::Type::kPrepare, Execution::kFirst, wire::encode(expected));
  link_->flush();
  publish_readiness(bundle());
  sleep_at_ = Clock::now() + kTimeAwake;
}

void Sandbox::call_up() {
  sleep_.set(process_->pid(), false);
  leave_background();
}

void Sandbox::leave_background() {
  if (std::exchange(in_background_, false)) limits_.cgroup().set_background(false);
}

void Sandbox::handle(const wire::Frame& frame) {
  if (execution_) return execution_->handle(frame);
  if (frame.type != wire::Type::kReport || report_) throw Error("the guest sent an unexpected message");
  report_ = wire::decode<wire::Report>(frame.payload);
}

Execution& Sandbox::execution() {
  if (is_booting()) throw Error("a sandbox runs nothing before its containment is checked");
  if (!execution_) {
    gateway_->publish();
    execution_.emplace(Execution::Parts{blueprint_.policy, image(), *link_, *gateway_, *blueprint_.view,
                                        limits_, *process_, containment_, bundle(),
                                        blueprint_.locations.state, !blueprint_.session.empty()});
  }
  return *execution_;
}

void Sandbox::kill(const std::string& reason) {
  killed_ = true;
  execution_ ? execution_->kill(reason) : process_->kill();
  try {
    // At a low weight it would be slow to die.
    leave_background();
  } catch (const Error&) {
    return;
  }
}

}  // namespace ironctl
