#pragma once

#include "sandbox/factory.hpp"
#include "state/session_dir.hpp"

// The one way to start a supervisor: this program is run again under another name, and gets its orders over a
// socket. Nothing of the policy is in its argv or in a file.
namespace ironctl {

struct SupervisorOrders {
  // The lasting session to run. With none it is a standby, which has a fresh sandbox for each client.
  std::string session;
  SessionRecord record;
  std::string label;
  std::string fingerprint;
  std::vector<std::string> first_notes;
  std::optional<std::chrono::milliseconds> idle_limit;
  // It ends when its SupervisorHandle does, however that comes about.
  bool owned = false;
};

// A supervisor that this process has started. Any thread may use it.
class SupervisorHandle {
 public:
  struct Farewell {
    std::string reason;
    std::string note;  // on what it has kept or quarantined, if anything

    void visit(auto& field) { field(reason, note); }
  };

  // It gets the factory's locations and cgroups. `lock` is that of the session's directory, and passes to the
  // supervisor. It returns at once.
  SupervisorHandle(SandboxFactory& factory, const Policy& policy, const SupervisorOrders& orders,
                   Fd lock = {});

  // Returns when the session takes commands, or throws the supervisor's own error.
  void await_ready(const Watcher& watcher = {});

  // The rest is for an owned one that has been ready.
  void ask_to_stop() const;
  [[nodiscard]] bool has_ended() const { return is_readable(channel_.get()); }
  // Waits until the supervisor has cleaned up.
  const Farewell& await_end();

 private:
  Fd channel_;
  std::mutex mutex_;
  std::optional<Farewell> farewell_;
};

// The other end, in the supervisor's process.
class LauncherChannel {
 public:
  // Detaches this process from all that it has inherited, and reads its orders.
  LauncherChannel();

  Policy policy;
  Locations locations;
  SupervisorOrders orders;
  Fd lock;

  // Readable once the handle has asked it to stop, or is gone.
  [[nodiscard]] int fd() const { return channel_.get(); }
  // The launcher may have left, so none of these fails.
  void report_ready() const;
  void report_failure(std::string_view message) const;
  void report_end(const SupervisorHandle::Farewell& farewell) const;

 private:
  Fd channel_;
};

}  // namespace ironctl
