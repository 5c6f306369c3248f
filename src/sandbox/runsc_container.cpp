#include "sandbox/runsc_container.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.hpp"
#include "runtime/diagnosis.hpp"
#include "sandbox/containment.hpp"
#include "sandbox/spec.hpp"
#include "state/estop.hpp"
#include "state/run_record.hpp"

namespace ironctl {
namespace {

std::string read_waiting(const Fd& socket) {
  std::string text(64 * kKiB, '\0');
  text.resize(std::max<ssize_t>(::recv(socket.get(), text.data(), text.size(), MSG_DONTWAIT), 0));
  return text;
}

}  // namespace

RunscContainer::RunscContainer(Launch launch, const Fd& control)
    : launch_(std::move(launch)),
      run_dir_(launch_.locations.state),
      limits_(plan_.policy, launch_.cgroups, run_dir_.name()) {
  refuse_if_estop_set(launch_.locations.state);
  // It may refuse, and no diagnosis of the machine would add to that.
  std::ignore = launch_.runsc.run_command(plan_.runsc_run(bundle(), name()));
  try {
    start_runsc(control);
  } catch (const Error& error) {
    fail_boot(error.what());
  }
  if (plan_.has_covers) {
    covers_.emplace(CoverKeeper::Options{
        .policy = plan_.policy,
        .locations = launch_.locations,
        .view = *launch_.view,
        .bundle = HostPath(real_path(bundle())),
        .staged = plan_.host.root.staged,
        .ask_init = [this](const wire::FileRequest& request) { return ask_init(request); }});
  }
  // Again now that the record is there, as an emergency stop is set first and then reads the records.
  refuse_if_estop_set(launch_.locations.state);
  log(LogLevel::kDebug, fmt::format("{}: runsc started as pid {}, with {} mounts, in the image {}", name(),
                                    process_->pid(), plan_.host.root.mounts.size(), plan_.image.name));
}

RunscContainer::~RunscContainer() {
  kill();
}

void RunscContainer::start_runsc(const Fd& control) {
  const Policy& policy = plan_.policy;
  const std::string bundle = real_path(run_dir_.path());
  build_skeleton(plan_.host.root, bundle);
  write_file(bundle + "/config.json", make_spec(plan_));
  // runsc tells the guest what it reads there, and a JVM sizes its heap by that.
  const auto installed = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  write_file(bundle + "/meminfo", fmt::format("MemTotal: {} kB\n", std::min(policy.memory, installed) / kKiB),
             0644);
  // Made here so that they are this user's, whoever runsc runs as.
  make_dirs(absolute_path(kRunscState, bundle));
  write_file(absolute_path(kRunscLog, bundle), "");
  run_dir_.record_cgroups(limits_.cgroup().directories());

  auto [ours, theirs] = make_socket_pair();
  runsc_output_ = std::move(ours);
  Fd files;
  if (plan_.has_covers) {
    auto [hosts, guests] = make_socket_pair();
    file_link_.emplace(std::move(hosts), nullptr);
    files = std::move(guests);
  }
  std::map<std::string, std::string> views;
  for (const auto& [view, source] : plan_.host.root.views) views[absolute_path(view, bundle)] = source;
  const std::string root = absolute_path(plan_.host.root.path, bundle);
  for (const auto& [place, source] : plan_.host.root.grafts) views[root + place.str()] = source;
  // gVisor's overlay has no limit of its own, but passes on that its disk is full.
  std::map<std::string, std::string> tmpfs;
  if (policy.writable_root) make_dirs(absolute_path(kRunscOverlay, bundle));
  if (policy.memory_for_root() > 0)
    tmpfs[absolute_path(kRunscOverlay, bundle)] = fmt::format("size={}", policy.root_size);
  const NamespacedProcess::Launch runsc{
      .argv = launch_.runsc.run_command(plan_.runsc_run(bundle, name())),
      .directory = bundle,
      .search_path = launch_.runsc.program_directories(),
      .stdio = {control.get(), (files ? files : theirs).get(), theirs.get()},
      .read_only_views = std::move(views),
      .seals = plan_seals(plan_.host.root.mounts, bundle),
      .ids = plan_.host.ids,
      .cgroup = limits_.cgroup().create(policy),
      .cores = limits_.boot_cores(),
      .meminfo = bundle + "/meminfo",
      .tmpfs = std::move(tmpfs),
      .filter = plan_.host_filter(),
  };
  in_background_ = launch_.ahead;
  if (in_background_) limits_.cgroup().set_background(true);
  launch_.parent_thread.call([&] { process_.emplace(runsc); });
  RunRecord{.name = name(),
            .bundle = bundle,
            .session = launch_.session,
            .image = plan_.image.name,
            .profile = policy.profile,
            .command_uid = plan_.command.uid,
            .workspace = policy.workspace,
            .grants = launch_.network.grants ? launch_.network.grants->key() : "",
            .saved_hosts_file = policy.saved_hosts_file,
            .network = policy.network,
            .published_ports = policy.published.size() + policy.forwarded.size(),
            .memory = policy.memory,
            .cpus = policy.cpus,
            .started = std::time(nullptr),
            .owner = ::getpid(),
            .runsc = process_->pid(),
            .runsc_birth = start_time_of(process_->pid())}
      .save();
}

wire::Setup RunscContainer::make_setup() {
  wire::Setup setup = plan_.guest_setup();
  if (plan_.configures_git()) setup.files = read_git_files();
  return setup;
}

wire::GitFiles RunscContainer::read_git_files() {
  if (plan_.policy.writes_to_host()) git_ = UserGitSettings::for_workspace(plan_.policy);
  hidden_for_git_ = launch_.view->hidden_in_workspace();
  // A thread is dear in gVisor, and on so few cores git's own only take turns.
  const std::string tuning = plan_.policy.cpus <= 2 ? "[core]\n\tpreloadIndex = false\n" : "";
  return {{std::string(wire::kGitConfigPath),
           tuning + git_.as_config(wire::kGitIgnorePath, wire::kGitAttributesPath) +
               git_credentials_for(plan_.policy.secrets)},
          {std::string(wire::kGitIgnorePath), git_.ignored + "\n" + hidden_for_git_},
          {std::string(wire::kGitAttributesPath), git_.attributes}};
}

std::optional<wire::GitFiles> RunscContainer::take_new_git_files() {
  const bool changed = git_.sources.changed() || launch_.view->hidden_in_workspace() != hidden_for_git_;
  return changed ? std::optional(read_git_files()) : std::nullopt;
}

std::optional<std::string> RunscContainer::find_replaced_mount() const {
  for (const HostPath& source : launch_.view->replaced_mounts()) {
    if (!covers_ || !covers_->can_stand_in_for(source)) return source.str();
  }
  return std::nullopt;
}

wire::FileReply RunscContainer::ask_init(const wire::FileRequest& request) {
  // Under a CPU quota, commands can keep even a healthy init waiting for long.
  constexpr std::chrono::seconds kPatience{20};
  std::optional<wire::FileReply> reply;
  wire::Link& link = file_link_.value();
  link.set_handler([&](const wire::Frame& frame) {
    if (frame.type != wire::Type::kFileReply) throw Error("the guest sent an unexpected message");
    reply = wire::decode<wire::FileReply>(frame.payload);
  });
  link.send(wire::Type::kFileRequest, 0, wire::encode(request));
  for (const auto deadline = Clock::now() + kPatience; !reply;) {
    if (!link.connected())
      throw Error(link.fault().empty() ? std::string(kSandboxDied) : link.fault(), kInitUnreachable);
    if (Clock::now() >= deadline || limits_.out_of_memory())
      throw Error("the sandbox's init stopped answering, so the sandbox was ended", kInitUnreachable);
    Poller poller;
    poller.wake_at(Clock::now() + limits_.check_interval());
    link.watch(poller);
    poller.wait();
  }
  return std::move(*reply);
}

std::optional<Clock::time_point> RunscContainer::next_file_check() const {
  return covers_ ? covers_->next_check() : std::nullopt;
}

void RunscContainer::start_relay(std::chrono::milliseconds missed) {
  if (covers_) covers_->start_relay(missed);
}

std::optional<std::string> RunscContainer::explain(std::string_view complaint) const {
  return covers_ ? covers_->explain(complaint) : std::nullopt;
}

std::string RunscContainer::finish_boot(const wire::Report& report) {
  refuse_if_estop_set(launch_.locations.state);
  launch_.view->refuse_if_stale();
  std::string containment = check_containment(plan_, report, limits_.describe());
  limits_.engage(process_->pid());
  check_files({FileCheck::Occasion::kBoot});
  leave_background();
  if (launch_.ahead) publish_readiness(bundle());
  log(LogLevel::kDebug, fmt::format("{}: ready: {}", name(), containment));
  return containment;
}

void RunscContainer::fail_boot(std::string symptom) {
  refuse_if_estop_set(launch_.locations.state);
  // A mount's source may have gone from under runsc.
  launch_.view->refuse_if_stale();
  if (process_) {
    // The socket closes a moment before the exit code is there.
    if (symptom.empty()) std::ignore = process_->has_ended(1000);
    const int code = process_->end();
    if (symptom.empty()) symptom = fmt::format("runsc ended with code {} during the boot", code);
    if (limits_.out_of_memory()) {
      throw Error(fmt::format("the sandbox did not start: gVisor cannot boot in {} of memory. Raise --memory",
                              format_size(plan_.policy.memory)));
    }
    const std::string output =
        try_read_file(absolute_path(kRunscLog, bundle())).value_or("") + "\n" + read_waiting(runsc_output_);
    log(LogLevel::kDebug, fmt::format("{}: runsc said: {}", name(), output));
    if (const std::string said = summarise_runsc_log(output); !said.empty()) symptom += " (" + said + ")";
  }
  throw Error(explain_launch_failure(launch_.runsc, launch_.locations, symptom));
}

void RunscContainer::leave_background() {
  if (std::exchange(in_background_, false)) limits_.cgroup().set_background(false);
}

bool RunscContainer::is_stale() {
  read_file_events();
  return launch_.view->is_stale() || !plan_.image.is_in_store();
}

void RunscContainer::kill() {
  process_->kill();
  try {
    // At a low weight it would be slow to die.
    leave_background();
  } catch (const Error& error) {
    log(LogLevel::kWarning, name() + " may be slow to end", error);
  }
}

void RunscContainer::kill_and_wait() {
  kill();
  process_->end();
}

std::optional<std::string> RunscContainer::reason_to_end() {
  if (is_estop_set(launch_.locations.state)) return std::string(kStoppedByEstop);
  if (was_asked_to_stop(bundle())) return std::string(kStoppedOnRequest);
  // Without its record, neither `ps` nor the emergency stop would find it.
  if (!has_run_record(bundle())) return std::string(kStateRemoved);
  if (!plan_.image.is_in_store())
    return "the image's files were removed from the store, so the sandbox was ended";
  if (launch_.view->was_replaced(plan_.policy.workspace))
    return "the workspace was removed or replaced on the host, so the sandbox was ended";
  if (process_->has_ended()) return std::string(kSandboxDied);
  return std::nullopt;
}

void RunscContainer::publish_process_count(std::optional<uint32_t> count) {
  publish_status(bundle(), count);
}

}  // namespace ironctl
