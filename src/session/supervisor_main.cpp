#include "session/supervisor_main.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/log.hpp"
#include "base/signals.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "session/launcher.hpp"
#include "session/saved_root.hpp"
#include "session/standby.hpp"
#include "session/supervisor.hpp"
#include "state/estop.hpp"
#include "state/rotating_log.hpp"
#include "state/run_record.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kSupervisorLogLimit = kMiB;
constexpr PoolSize kStandbyPoolSize{1, 4};

// One supervisor process, from its orders to its farewell.
class SupervisorProcess {
 public:
  SupervisorProcess(LauncherChannel& channel, const SignalReader& signals)
      : channel_(channel),
        orders_(channel.orders),
        signals_(signals),
        factory_(channel.policy, channel.locations,
                 orders_.owned || orders_.session.empty() ? SandboxFactory::Owner::kServer
                                                          : SandboxFactory::Owner::kCommand) {
    open_log();
  }

  void run_lasting() {
    const SessionDir dir(state(), orders_.session);
    SessionRecord record = orders_.record;
    record.supervisor = ::getpid();
    record.supervisor_birth = start_time_of(::getpid());
    std::future<void> flushed;
    {
      Supervisor::Options options = open_lasting(dir, record);
      const std::shared_ptr<Session> session = options.lasting;
      Supervisor supervisor(std::move(options));
      if (dir.has_copy()) flushed = std::async(std::launch::async, [&] { dir.flush_copy(); });
      channel_.report_ready();
      ready_ = true;
      serve(supervisor, dir.path(), "the session was stopped");
      record.ended =
          supervisor.ended_on_request() ? kEndedOnRequest : outcome_name(supervisor.ending().outcome);
      record.reason = supervisor.ending().reason;
      record.notes = session->close();
    }
    if (flushed.valid()) flushed.get();
    log(record.ended == kEndedOnRequest ? LogLevel::kInfo : LogLevel::kWarning,
        fmt::format("{}: ended: {}", dir.name(), record.reason));
    // If the directory was removed, that name may be another session's by now.
    const std::string kept = is_still_at(channel_.lock, dir.path()) ? dir.close(record) : "";
    if (!kept.empty()) record.notes.push_back(kept);
    channel_.lock.reset();
    channel_.report_end({record.reason, join(record.notes, "; ")});
  }

  void run_standby() {
    const std::unique_ptr<StandbyPlace> place =
        StandbyPlace::claim(state(), {orders_.label, orders_.fingerprint});
    // Only now, as an emergency stop is set first and then looks for sockets.
    if (!place || is_estop_set(state())) return;
    Pool pool(factory_, kStandbyPoolSize);
    Supervisor::Options options = common_options(place->take_listener());
    options.open_fresh = [&](const Watcher& watcher) {
      return open_fresh_session(factory_, &pool, factory_.open_image(factory_.policy().image, watcher),
                                watcher);
    };
    Supervisor supervisor(std::move(options));
    serve(supervisor, place->path(), "the standby that owned the sandbox was stopped");
  }

  void report_failure(const std::exception& error) const {
    log(LogLevel::kError, (orders_.session.empty() ? "a standby" : orders_.session) + " failed", error);
    ready_ ? channel_.report_end({error.what()}) : channel_.report_failure(error.what());
  }

 private:
  [[nodiscard]] const std::string& state() const { return factory_.locations().state; }

  // Again now and then, as the file may have been rotated.
  void open_log() const {
    try {
      const Fd file = open_log_for_append(StateDir(state()).supervisor_log(), 0, kSupervisorLogLimit);
      check(::dup2(file.get(), STDERR_FILENO), "redirect the log");
    } catch (const Error& error) {
      log(LogLevel::kDebug, "the log stays where it is", error);
    }
  }

  [[nodiscard]] Supervisor::Options common_options(Fd listener) const {
    return {.listener = std::move(listener),
            .fingerprint = orders_.fingerprint,
            .first_notes = orders_.first_notes,
            .max_output = factory_.policy().max_output,
            .timeout = factory_.policy().timeout,
            .idle_limit = orders_.idle_limit};
  }

  // A failure changes nothing, unless it has made a copy, which the new record describes.
  Supervisor::Options open_lasting(const SessionDir& dir, const SessionRecord& record) {
    const Watcher give_up = [this](Poller& poller) {
      on_stop_request(poller, [] { throw Error("the session was stopped while it was starting"); });
    };
    const std::optional<SessionRecord> before = dir.has_record() ? std::optional(dir.record()) : std::nullopt;
    try {
      refuse_if_estop_set(state());
      const Image image = factory_.open_image(record.image, give_up);
      const HostPath copy = dir.set_up(record, factory_.policy(), factory_.locations());
      PackageCache cache = PackageCache::acquire(factory_.policy(), factory_.locations(), true);
      const BootOptions boot{.session = dir.name(), .copy = copy, .package_cache = cache.path()};
      std::unique_ptr<Sandbox> sandbox = boot_sandbox([&] { return factory_.boot(image, boot); }, give_up);
      restore_root(dir, *sandbox, give_up);
      auto session = std::make_shared<Session>(std::move(sandbox),
                                               Session::Options{.state = state(),
                                                                .name = dir.name(),
                                                                .output_log = dir.output_path(),
                                                                .package_cache = std::move(cache),
                                                                .recorder = recorder_for(factory_, copy)});
      Supervisor::Options options = common_options(session_protocol::listen_in(channel_.lock));
      options.lasting = std::move(session);
      return options;
    } catch (const std::exception&) {
      if (!before) dir.remove();
      if (before && before->workspace == record.workspace) dir.save(*before);
      throw;
    }
  }

  void on_stop_request(Poller& poller, const Poller::Action& action) const {
    poller.on_readable(signals_.fd(), action);
    if (orders_.owned) poller.on_readable(channel_.fd(), action);
  }

  void serve(Supervisor& supervisor, const std::string& directory, const std::string& stop_reason) const {
    constexpr std::chrono::seconds kCheckInterval{2};
    auto next_check = Clock::now() + kCheckInterval;
    supervisor.serve([&](Poller& poller) {
      on_stop_request(poller, [&] { supervisor.stop(stop_reason); });
      poller.at(next_check, [&] {
        next_check = Clock::now() + kCheckInterval;
        // Nobody could reach it, list it or stop it.
        if (!session_protocol::has_socket(directory)) return supervisor.stop(std::string(kStateRemoved));
        open_log();
      });
    });
  }

  LauncherChannel& channel_;
  const SupervisorOrders& orders_;
  const SignalReader& signals_;
  SandboxFactory factory_;
  bool ready_ = false;
};

}  // namespace

int run_supervisor() {
  LauncherChannel channel;
  const SignalReader signals{SIGTERM, SIGINT};
  SupervisorProcess process(channel, signals);
  try {
    channel.orders.session.empty() ? process.run_standby() : process.run_lasting();
    return 0;
  } catch (const std::exception& error) {
    channel.lock.reset();
    process.report_failure(error);
    return kExitFailure;
  }
}

}  // namespace ironctl
