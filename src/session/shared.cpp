#include "session/shared.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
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
Policy policy_of_sandbox(Policy policy, const Image& image) {
  policy.image = image.name;
  policy.timeout.reset();
  policy.origins.erase("timeout");
  policy.shell.clear();
  policy.origins.erase("shell");
  return policy;
}

std::string describe_loss(const Policy& policy, std::string_view reason) {
  return fmt::format(
      "this is a new shared sandbox, as the last one had ended ({}). Its background processes and its files "
      "in /tmp "
      "and the home directory are lost{}",
      reason, policy.workspace.empty() ? "" : "; what it wrote in the workspace is still there");
}

// Nothing for a session that is damaged, or is just being made or removed.
std::optional<SessionRecord> shared_record(const SessionDir& dir) {
  try {
    if (!dir.name().starts_with(kSharedPrefix)) return std::nullopt;
    SessionRecord record = dir.record();
    return record.is_shared() ? std::optional(std::move(record)) : std::nullopt;
  } catch (const Error& error) {
    log(LogLevel::kDebug, dir.name() + " is passed over", error);
    return std::nullopt;
  }
}

// Finds or starts one shared sandbox. It is a session named after the key's label. Policies that differ only
// in the values of variables have the same label, so the second and later of those have a number too.
class SharedSandboxSearch {
 public:
  struct Found {
    std::unique_ptr<SupervisorClient> client;
    std::string session;
    bool waited_for_boot = false;
  };

  SharedSandboxSearch(SandboxFactory& factory, const Image& image, const Watcher& watcher)
      : factory_(factory),
        state_(factory.locations().state),
        image_(image),
        policy_(policy_of_sandbox(factory.policy(), image)),
        key_(SupervisorKey::for_shared_sandbox(policy_, factory.locations())),
        name_(std::string(kSharedPrefix) + key_.label),
        watcher_(watcher) {}

  Found run() {
    constexpr int kMostStarts = 3;
    // Whoever could write there could answer in a supervisor's place.
    make_private_dir(state_);
    const auto deadline = Clock::now() + kStartPatience;
    Fd start_lock;
    for (int round = 0, starts = 0; Clock::now() < deadline; ++round) {
      refuse_if_estop_set(state_);
      bool in_transition = false;
      if (Found found = find_running(in_transition); found.client) {
        found.waited_for_boot = round > 0;
        return found;
      }
      if (in_transition) {
        pause();
      } else if (!start_lock) {
        // With the lock it searches once more, as somebody may have started one just before.
        start_lock = try_start_lock();
        if (!start_lock) pause();
      } else if (++starts <= kMostStarts) {
        start();
      } else {
        throw Error("the shared sandbox ends as soon as it has started. `ironctl ps --json` has the reason");
      }
    }
    throw Error(fmt::format(
        "the shared sandbox {0} is stuck while it starts or stops. Use `ironctl stop {0}`", name_));
  }

 private:
  // No client if no running one has this key. `in_transition` is set if one might, but cannot say so just
  // now.
  Found find_running(bool& in_transition) const {
    for (const std::string& name : list_dir_if_exists(StateDir(state_).sessions())) {
      if (!name.starts_with(name_)) continue;
      const SessionDir dir(state_, name);
      Fd socket = session_protocol::connect_in(dir.path());
      if (!socket) {
        in_transition = in_transition || dir.is_running();
        continue;
      }
      auto client = std::make_unique<SupervisorClient>(std::move(socket), "the supervisor of " + name);
      const auto answer = client->claim({.fingerprint = key_.fingerprint, .image = image_.identity()},
                                        SupervisorClient::kPatience, watcher_);
      if (answer == SupervisorClient::Answer::kMismatch) continue;
      if (answer == SupervisorClient::Answer::kSilent) {
        throw Error(
            fmt::format("the shared sandbox {0} does not answer: it is frozen, or is running 64 commands. "
                        "Try again, or use `ironctl stop {0}`",
                        name));
      }
      if (answer == SupervisorClient::Answer::kMatch && client->await_greeting(watcher_))
        return {std::move(client), name};
      in_transition = true;
    }
    return {};
  }

  // One caller at a time may start a sandbox of this label. Empty if another is doing that.
  [[nodiscard]] Fd try_start_lock() const {
    Fd file = open_at(AT_FDCWD, StateDir(state_).start_lock(), O_RDWR | O_CREAT);
    return lock_byte(file, static_cast<off_t>(std::stoull(key_.label, nullptr, 16)), F_WRLCK)
               ? std::move(file)
               : Fd();
  }

  void pause() const {
    Poller poller;
    if (watcher_) watcher_(poller);
    poller.wake_at(Clock::now() + std::chrono::milliseconds(10));
    poller.wait();
  }

  void start() const {
    std::optional<SessionDir> dir;
    SupervisorOrders orders{.record = SessionRecord::for_policy(policy_, policy_.image),
                            .fingerprint = key_.fingerprint,
                            .idle_limit = policy_.shared_idle};
    size_t running = 0;
    std::vector<std::string> neighbours;
    for (const SessionDir& other : SessionDir::all(state_)) {
      const std::optional<SessionRecord> record = shared_record(other);
      if (!record) continue;
      if (other.is_running()) {
        ++running;
        if (!policy_.workspace.empty() && record->directory == policy_.workspace.str())
          neighbours.push_back(other.name());
      } else if (key_.matches(record->verifier)) {
        dir = other;
        orders.first_notes = record->notes;
        orders.first_notes.insert(orders.first_notes.begin(),
                                  describe_loss(policy_, record->reason_for_end()));
      }
    }
    if (running >= kMaxSharedSandboxes) {
      throw Error(
          fmt::format("{} shared sandboxes are running, which is the limit. `ironctl ps` lists them, and "
                      "`ironctl stop NAME` ends one",
                      kMaxSharedSandboxes));
    }
    const std::string neighbour_note = fmt::format(
        "this workspace also has a shared sandbox under another policy, with its own processes, ports and "
        "locks. "
        "`ironctl stop {}` ends it",
        join(neighbours, " "));
    if (!neighbours.empty()) orders.first_notes.push_back(neighbour_note);

    for (int number = 1; !dir; ++number) {
      const SessionDir unused(state_, number == 1 ? name_ : fmt::format("{}-{}", name_, number));
      if (!exists(unused.path())) dir = unused;
    }
    try {
      launch(*dir, std::move(orders));
    } catch (const Error& error) {
      if (neighbours.empty()) throw;
      throw Error(fmt::format("{}. Note that {}", error.what(), neighbour_note), error.code());
    }
  }

  void launch(const SessionDir& dir, SupervisorOrders orders) const {
    Fd lock = dir.try_lock();
    // `rm` has it, and the next round looks again.
    if (!lock) return;
    orders.session = dir.name();
    orders.record.transient = true;
    orders.record.directory = policy_.workspace;
    orders.record.verifier = key_.make_verifier();
    log(LogLevel::kInfo, "starting the shared sandbox " + dir.name());
    SupervisorHandle(factory_, policy_, orders, std::move(lock)).await_ready(watcher_);
  }

  SandboxFactory& factory_;
  const std::string& state_;
  const Image& image_;
  const Policy policy_;
  const SupervisorKey key_;
  const std::string name_;
  const Watcher& watcher_;
};

}  // namespace

std::unique_ptr<Runner> SharedSandboxes::connect(const Image& image, const Watcher& watcher) {
  const Policy& policy = factory_.policy();
  auto [client, session, waited_for_boot] = SharedSandboxSearch(factory_, image, watcher).run();
  const session_protocol::Match& match = client->match();
  const std::lock_guard lock(mutex_);
  const std::string last = std::exchange(last_sandbox_[image.name], match.sandbox);
  const bool replaced = !last.empty() && last != match.sandbox;

  std::vector<std::string> notes = match.notes;
  if (match.unused || waited_for_boot || replaced)
    notes.insert(notes.begin(), match.first_notes.begin(), match.first_notes.end());
  if (replaced && match.first_notes.empty()) notes.push_back(describe_loss(policy, "its record is gone"));
  client->shape_result(
      {.max_output = policy.max_output, .notes = notes, .session = policy.is_copy_mode() ? session : ""});
  return std::move(client);
}

}  // namespace ironctl
