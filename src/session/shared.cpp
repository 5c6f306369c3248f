#include "session/shared.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "session/client.hpp"
#include "session/identity.hpp"
#include "session/launcher.hpp"
#include "state/estop.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kSharedPrefix = "shared-";
constexpr size_t kMaxSharedSandboxes = 32;
// For one that is starting or stopping, and has no socket. A copy of a large workspace takes that long.
constexpr std::chrono::minutes kStartPatience{10};

// What is left of a call's policy once the settings that apply only to that call are taken out.
Policy policy_of_sandbox(Policy policy, const std::string& image) {
  policy.image = image;
  policy.timeout.reset();
  policy.origins.erase("timeout");
  return policy;
}

// Finds or starts one shared sandbox. It is a session named after the key's label. Policies that differ only
// in the values of variables have the same label, so the second and later of those have a number too.
class SharedSandbox {
 public:
  SharedSandbox(SandboxFactory& factory, const std::string& image, const Watcher& watcher)
      : factory_(factory),
        state_(factory.locations().state),
        policy_(policy_of_sandbox(factory.policy(), image)),
        key_(SupervisorKey::for_shared_sandbox(policy_, factory.locations())),
        name_(std::string(kSharedPrefix) + key_.label),
        watcher_(watcher) {}

  std::unique_ptr<Runner> connect() {
    // Whoever could write there could answer in a supervisor's place.
    make_private_dir(state_);
    for (int starts = 0; Clock::now() < deadline_;) {
      refuse_if_estop_set(state_);
      bool in_transition = false;
      if (auto client = join(in_transition)) return client;
      if (in_transition || (!start_lock_ && !take_start_lock())) {
        pause();
      } else if (std::exchange(searched_under_lock_, true)) {
        if (++starts > 3) throw Error("the shared sandbox ends as soon as it has started. See `ironctl ps`");
        start();
      }
    }
    throw Error(fmt::format(
        "the shared sandbox {0} is stuck while it starts or stops. Use `ironctl stop {0}`", name_));
  }

 private:
  // Null if no running one has this key. `in_transition` is set if one might, but cannot say so just now.
  std::unique_ptr<Runner> join(bool& in_transition) {
    for (const std::string& name : list_dir_if_exists(StateDir(state_).sessions())) {
      if (!name.starts_with(name_)) continue;
      const SessionDir dir(state_, name);
      Fd socket = session_protocol::connect_in(dir.path());
      if (!socket) {
        in_transition = in_transition || dir.is_running();
        continue;
      }
      auto client = std::make_unique<SupervisorClient>(std::move(socket), "the supervisor of " + name);
      const auto answer = client->claim({key_.fingerprint}, SupervisorClient::kPatience, watcher_);
      if (answer == SupervisorClient::Answer::kMismatch) continue;
      if (answer == SupervisorClient::Answer::kSilent) {
        throw Error(
            fmt::format("the shared sandbox {0} does not answer: it is frozen, or is running 64 commands. "
                        "Try again, or use `ironctl stop {0}`",
                        name));
      }
      if (answer == SupervisorClient::Answer::kMatch && client->await_greeting(watcher_)) {
        client->shape_result({.max_output = policy_.max_output,
                              .notes = notes_,
                              .session = policy_.is_copy_mode() ? name : ""});
        return client;
      }
      in_transition = true;
    }
    return nullptr;
  }

  // One caller at a time may start a sandbox of this label, and only after a search under that lock.
  bool take_start_lock() {
    Fd file = open_at(AT_FDCWD, StateDir(state_).start_lock(), O_RDWR | O_CREAT);
    if (!lock_byte(file, static_cast<off_t>(std::stoull(key_.label, nullptr, 16)), F_WRLCK)) return false;
    start_lock_ = std::move(file);
    return true;
  }

  void pause() const {
    Poller poller;
    if (watcher_) watcher_(poller);
    poller.wake_at(Clock::now() + std::chrono::milliseconds(10));
    poller.wait();
  }

  void start() {
    const auto is_shared = [](const SessionDir& dir) {
      return dir.name().starts_with(kSharedPrefix) && dir.is_running();
    };
    if (static_cast<size_t>(std::ranges::count_if(SessionDir::all(state_), is_shared)) >=
        kMaxSharedSandboxes) {
      throw Error(
          fmt::format("{} shared sandboxes are running, which is the limit. `ironctl ps` lists them, and "
                      "`ironctl stop NAME` ends one",
                      kMaxSharedSandboxes));
    }
    for (int number = 1;; ++number) {
      const SessionDir dir(state_, number == 1 ? name_ : fmt::format("{}-{}", name_, number));
      Fd lock = dir.is_running() ? Fd() : dir.try_lock();
      if (!lock) continue;
      const std::optional<SessionRecord> earlier =
          dir.has_record() ? std::optional(dir.record()) : std::nullopt;
      // Somebody has given that name to a session of their own.
      if (earlier && !earlier->shared) continue;
      return launch(dir, std::move(lock), earlier);
    }
  }

  void launch(const SessionDir& dir, Fd lock, const std::optional<SessionRecord>& earlier) {
    SessionRecord record = SessionRecord::for_policy(policy_, policy_.image);
    record.transient = record.shared = true;
    log(LogLevel::kInfo, "starting the shared sandbox " + dir.name());
    SupervisorHandle(factory_, policy_,
                     {.session = dir.name(),
                      .record = record,
                      .fingerprint = key_.fingerprint,
                      .idle_limit = policy_.shared_idle},
                     std::move(lock))
        .await_ready(watcher_);
    if (!earlier || !notes_.empty()) return;
    notes_.push_back(
        fmt::format("this call started a new shared sandbox, as the last one had ended ({}). Its background "
                    "processes and its files in /tmp and the home directory are lost{}",
                    earlier->reason_for_end(),
                    policy_.workspace.empty() ? "" : "; what it wrote in the workspace is still there"));
  }

  SandboxFactory& factory_;
  const std::string& state_;
  const Policy policy_;
  const SupervisorKey key_;
  const std::string name_;
  const Watcher& watcher_;
  const Clock::time_point deadline_ = Clock::now() + kStartPatience;
  Fd start_lock_;
  bool searched_under_lock_ = false;
  std::vector<std::string> notes_;
};

}  // namespace

std::unique_ptr<Runner> connect_to_shared_sandbox(SandboxFactory& factory, const std::string& image,
                                                  const Watcher& watcher) {
  return SharedSandbox(factory, image, watcher).connect();
}

}  // namespace ironctl
