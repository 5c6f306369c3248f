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
#include "sandbox/containment.hpp"
#include "sandbox/diagnosis.hpp"
#include "sandbox/run_record.hpp"
#include "sandbox/spec.hpp"
#include "workspace/git.hpp"

namespace ironctl {
namespace {

constexpr uint32_t kCommand = 1;
constexpr std::chrono::seconds kBootTime{30};
// A command can stop the guest's init, so the host does not wait on it for long.
constexpr std::chrono::milliseconds kAnswerTime{1500};

std::vector<std::string> environment_of(const Policy& policy, const Image& image) {
  std::map<std::string, std::string> variables{
      {"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, {"HOME", "/tmp"}};
  for (const std::string& entry : image.env) {
    if (const size_t equals = entry.find('='); equals != std::string::npos)
      variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  const auto set = [&](const std::map<std::string, std::string>& more) {
    for (const auto& [name, value] : more) variables[name] = value;
  };
  // As git's system config, it yields to the repository's own.
  if (!policy.workspace.empty()) variables["GIT_CONFIG_SYSTEM"] = wire::kGitConfigPath;
  if (policy.package_cache) set(package_cache_variables());
  if (policy.network != Network::kDeny) set(proxy_variables());
  set(policy.env);
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::string starting_folder(const Policy& policy, const std::string& callers) {
  if (!policy.workspace.empty()) return is_within(callers, policy.workspace) ? callers : policy.workspace;
  return "/tmp";
}

std::string read_waiting(const Fd& socket) {
  std::string text(64 * kKiB, '\0');
  text.resize(std::max<ssize_t>(::recv(socket.get(), text.data(), text.size(), MSG_DONTWAIT), 0));
  return text;
}

}  // namespace

std::string callers_folder() {
  std::array<char, PATH_MAX> path{};
  return ::getcwd(path.data(), path.size()) == nullptr ? "" : path.data();
}

void validate_script(std::string_view script) {
  if (trim(script).empty()) throw Error("the command is empty. Give one to run, such as `echo hi`");
  if (script.find('\0') != std::string::npos) {
    throw Error("the command contains a NUL byte, which no program can be given. Pass binary data on stdin");
  }
  if (script.size() > kMaxScript) {
    throw Error(fmt::format(
        "the command has {} bytes, and the limit is {}. Pass long text on stdin, to `sh` if it is a script",
        script.size(), kMaxScript));
  }
}

void validate_command(const Command& command, const Image& image) {
  validate_script(command.argv.empty() ? command.script : command.argv[0]);
  if (command.argv.empty() && image.shell.empty()) {
    throw Error(
        fmt::format("the image {} has no shell (/bin/sh), so it cannot run a command string. Run a program "
                    "directly: ironctl exec --image {} -- PROGRAM ARG...",
                    quote(image.name), image.name));
  }
}

bool make_ready(std::unique_ptr<Sandbox>& sandbox, const std::function<std::unique_ptr<Sandbox>()>& boot,
                const Watcher& also) {
  for (int attempts = 4;; --attempts) {
    try {
      sandbox = boot();
      return sandbox->await_ready(also);
    } catch (const Error& error) {
      if (error.code() != ESTALE || attempts == 1) throw;
    }
  }
}

Sandbox::Sandbox(Blueprint blueprint)
    : blueprint_(std::move(blueprint)),
      run_dir_(blueprint_.locations.state),
      limits_(blueprint_.policy, blueprint_.cgroups, run_dir_.name()) {
  // Sockets, because a guest process could reopen a pipe through /proc/1/fd.
  auto [ours, theirs] = make_socket_pair();
  link_.emplace(std::move(ours), [this](const wire::Frame& frame) { handle(frame); });
  // The kernel tells of a lifted mask before the guest can read past it, so nothing that it read gets out
  // here.
  link_->set_gate([this] {
    if (!check_view()) throw Error(ending_ ? ending_->reason : "the host's files changed");
  });
  gateway_.emplace(blueprint_.policy, *link_);
  try {
    launch(theirs);
  } catch (const Error& error) {
    fail_boot(error.what());
  }
  // After the launch, so that asking git costs no time.
  send_setup();
}

void Sandbox::send_setup() {
  const Policy& policy = blueprint_.policy;
  wire::Setup setup{.warm_up = blueprint_.ahead,
                    .proxy = policy.network != Network::kDeny,
                    .forbid_setid = policy.writes_to_host()};
  if (!policy.workspace.empty()) {
    const GitIdentity git =
        policy.writes_to_host() ? GitIdentity::for_workspace(policy.workspace) : GitIdentity();
    setup.git_config = git.as_config(wire::kGitIgnorePath);
    setup.git_ignore = git.ignored + "\n" + blueprint_.view->hidden_in_workspace();
  }
  link_->send(wire::Type::kSetup, 0, wire::encode(setup));
  link_->flush();
}

bool Sandbox::check_view() {
  // Before any command, a change makes the sandbox unusable, and await_ready() finds that out.
  if (!running_) return true;
  const auto breach = blueprint_.view->breach();
  if (!breach) return true;
  if (!ending_) ending_ = {Outcome::kKilled, *breach + ", so the sandbox was ended. Run the command again"};
  process_->kill();
  return false;
}

void Sandbox::launch(const Fd& control) {
  const std::string bundle = real_path(run_dir_.path());
  build_skeleton(blueprint_.root, bundle);
  write_file(bundle + "/config.json", make_spec(blueprint_.policy, blueprint_.root));
  // Made here so that they are this user's, whoever runsc runs as.
  make_dirs(absolute_path(kRunscState, bundle));
  write_file(absolute_path(kRunscLog, bundle), "");
  run_dir_.record_cgroups(limits_.cgroup().folders());

  auto [ours, theirs] = make_socket_pair();
  runsc_output_ = std::move(ours);
  const std::vector<Mount>& mounts = blueprint_.root.mounts;
  const NamespacedProcess::Launch launch{
      .argv = blueprint_.runsc.run_command(
          {.bundle = bundle,
           .name = name(),
           .rootless = blueprint_.ids.rootless(),
           .mounts_immutable = std::all_of(mounts.begin(), mounts.end(),
                                           [](const Mount& mount) { return mount.immutable; })}),
      .folder = bundle,
      .stdio = {control.get(), theirs.get(), theirs.get()},
      .seals = plan_seals(mounts, bundle),
      .ids = blueprint_.ids,
      .cgroup = limits_.cgroup().create(blueprint_.policy),
      .cores = limits_.boot_cores(),
  };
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
            birth_of(process_->pid())}
      .save();
}

void Sandbox::fail_boot(const std::string& symptom) {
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

bool Sandbox::await_ready(const Watcher& also) {
  if (!containment_.empty()) return !ending_;
  const auto deadline = Clock::now() + kBootTime;
  while (!report_ && link_->connected() && !ending_) {
    if (Clock::now() >= deadline)
      fail_boot(fmt::format("runsc did not finish booting within {} s", kBootTime.count()));
    Poller poller;
    if (also) also(poller);
    poller.at(deadline, [] {});
    link_->watch(poller);
    poller.wait();
  }
  if (ending_) return false;
  if (blueprint_.view->stale())
    throw Error("hidden or protected files keep changing while the sandbox starts. Run the command again",
                ESTALE);
  if (!link_->fault().empty()) fail_boot("what runsc started is not ironctl's guest: " + link_->fault());
  if (!report_) {
    // The socket closes a moment before the exit code is there.
    is_readable(process_->fd(), 1000);
    fail_boot(fmt::format("runsc ended with code {} during the boot", process_->end()));
  }
  const std::string containment = judge_containment(blueprint_.policy, *report_, limits_.describe());
  limits_.engage(process_->pid());
  containment_ = containment;
  return true;
}

void Sandbox::handle(const wire::Frame& frame) {
  if (frame.type == wire::Type::kReport && !report_) {
    report_ = wire::decode<wire::Report>(frame.payload);
  } else if (frame.type == wire::Type::kProxy && running_) {
    gateway_->accept(frame.id);
  } else if (frame.type == wire::Type::kSignalled) {
    answer_due_.reset();
  } else if (frame.type == wire::Type::kExit && running_) {
    running_->wait_status = static_cast<int>(wire::decode<wire::Number>(frame.payload).value);
    check_memory();
    if (running_->signalled && WIFSIGNALED(*running_->wait_status)) hurry();
  } else {
    throw Error("the guest sent an unexpected message");
  }
}

void Sandbox::start(Command command) {
  const Policy& policy = blueprint_.policy;
  const bool script = command.argv.empty();
  const wire::Start request{
      .program = script ? image().shell : command.argv[0],
      .argv = script ? std::vector<std::string>{"sh", "-c", "--", command.script} : command.argv,
      .environment = environment_of(policy, image()),
      .folder = starting_folder(policy, command.folder),
      .merge_output = command.out && !command.err,
  };
  link_->send(wire::Type::kStart, kCommand, wire::encode(request));
  Running& running = running_.emplace(
      Running{Clock::now(), command.timeout, Capture(policy.max_output), Capture(policy.max_output)});
  running.streaming = static_cast<bool>(command.out);
  next_memory_check_ = running.started + limits_.check_interval();

  if (auto* pipe = std::get_if<Fd>(&command.input)) {
    link_->export_stream(wire::stdin_of(kCommand), std::move(*pipe));
  } else {
    link_->export_bytes(wire::stdin_of(kCommand), std::get<std::string>(command.input));
  }
  const auto receive = [&](uint32_t stream, Fd& pipe, Capture& capture) {
    if (pipe) return link_->import_stream(stream, std::move(pipe));
    link_->import_stream(stream, [&capture](std::string_view bytes) { capture.append(bytes); });
  };
  receive(wire::stdout_of(kCommand), command.out, running.out);
  receive(wire::stderr_of(kCommand), command.err, running.err);
}

void Sandbox::watch(Poller& poller) {
  if (give_up_output_at_) {
    poller.at(*give_up_output_at_, [this] {
      link_->drop(wire::stdout_of(kCommand));
      link_->drop(wire::stderr_of(kCommand));
    });
  }
  // Once the command has ended, a slow reader of its output may take its time.
  if (!ending_ && !(running_->wait_status && running_->streaming) && link_->connected()) {
    gateway_->watch(poller);
    poller.on_readable(blueprint_.view->fd(), [this] { check_view(); });
    blueprint_.view->police(false);
    poller.at(next_memory_check_, [this] { check_memory(); });
    if (const auto timeout = running_->timeout) {
      poller.at(running_->started + *timeout, [this, timeout] {
        end_as(Outcome::kTimedOut, fmt::format("the command was ended at its time limit of {} s",
                                               static_cast<double>(timeout->count()) / 1000));
      });
    }
    if (answer_due_) {
      poller.at(*answer_due_, [this] {
        if (answer_due_) kill("the sandbox's init stopped answering, so the sandbox was ended");
      });
    }
  }
  link_->watch(poller);
}

Result Sandbox::run(Command command, const Watcher& also) {
  if (containment_.empty() || running_)
    throw Error("a sandbox runs one command, after its containment is checked");
  validate_command(command, image());

  gateway_->publish();
  mark_busy(run_dir_.path());
  start(std::move(command));
  // After a kill, what the guest had sent is still read, up to the socket's end.
  while ((link_->connected() && !running_->wait_status) || link_->active(wire::stdout_of(kCommand)) ||
         link_->active(wire::stderr_of(kCommand))) {
    Poller poller;
    if (also) also(poller);
    watch(poller);
    poller.wait();
    if (!link_->connected()) process_->kill();
  }
  Result result = conclude();
  blueprint_.view->police(true);
  for (std::string& note : blueprint_.view->take_notes()) result.notes.push_back(std::move(note));
  result.traffic = gateway_->take_traffic();
  for (const auto& [host, flags] : result.traffic.refused)
    result.notes.push_back(fmt::format("the connection to {} was refused. To allow it: {}", host, flags));
  // At once, since the next call may want the published ports.
  gateway_.reset();
  return result;
}

void Sandbox::hurry() {
  if (!give_up_output_at_) give_up_output_at_ = Clock::now() + std::chrono::milliseconds(500);
}

void Sandbox::signal(int number) {
  running_->signalled = true;
  if (running_->wait_status || ending_) return hurry();
  link_->send(wire::Type::kSignal, kCommand, wire::encode(wire::Number{static_cast<uint32_t>(number)}));
  // Under a CPU quota even a healthy init must wait for its turn.
  const double slowdown = std::max(1.0, 0.5 / blueprint_.policy.cpus);
  if (!answer_due_)
    answer_due_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(kAnswerTime * slowdown);
}

void Sandbox::end_as(Outcome outcome, const std::string& reason) {
  const bool finished = running_ && running_->wait_status;
  if (!ending_ && (!finished || outcome == Outcome::kOutOfMemory)) ending_ = {outcome, reason};
  if (running_ && running_->signalled) hurry();
  process_->kill();
}

void Sandbox::check_memory() {
  next_memory_check_ = Clock::now() + limits_.check_interval();
  if (!limits_.out_of_memory()) return;
  end_as(Outcome::kOutOfMemory,
         fmt::format("the command ran out of memory: the limit is {}, files in /tmp included (--memory)",
                     format_size(blueprint_.policy.memory)));
}

Result Sandbox::conclude() {
  const Running& running = *running_;
  Result result{.out = running.out.finish(),
                .err = running.err.finish(),
                .image = image().name,
                .containment = containment_};
  result.duration = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - running.started);
  if (running.wait_status && !ending_) {
    // The guest has ended the command's processes. This makes sure, without making the caller wait.
    process_->kill();
    result.exit_code = exit_code_of(*running.wait_status);
    result.outcome = WIFSIGNALED(*running.wait_status) ? Outcome::kSignaled : Outcome::kExited;
    return result;
  }
  process_->end();
  check_memory();
  kill(link_->fault().empty() ? "the sandbox died before the command ended: its init or runsc was killed"
                              : link_->fault());
  result.outcome = ending_->outcome;
  result.exit_code = result.outcome == Outcome::kTimedOut ? kExitTimedOut : kExitKilled;
  result.notes.push_back(ending_->reason);
  return result;
}

}  // namespace ironctl
