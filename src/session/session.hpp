#pragma once

#include "base/error.hpp"
#include "checkpoint/recorder.hpp"
#include "sandbox/pool.hpp"
#include "session/audit.hpp"
#include "state/workspace_use.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl {

// A sandbox with all that the host keeps about its commands: their checkpoints, their audit lines, their
// recent output, and its claims on the workspace and the package cache. A one-shot call is a session that
// takes one command. Checkpoints are taken on another thread, so nothing here waits for one.
class Session {
 public:
  struct Options {
    std::string state;
    // For the audit log. If empty, it is the sandbox's.
    std::string name;
    // Where recent output is kept, unless empty.
    std::string output_log;
    // The one that the sandbox was booted with.
    PackageCache package_cache;
    // If set, it removes the sandbox in the background. It must outlive the session.
    Pool* pool = nullptr;
    // May add to each result before that is audited.
    std::function<void(Result&)> amend_result;
    // Null if the policy has no checkpoints.
    std::unique_ptr<Recorder> recorder;
  };
  using Id = Recorder::Id;
  class NotRun : public Error {
   public:
    using Error::Error;
  };

  Session(std::unique_ptr<Sandbox> sandbox, Options options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Ends the sandbox. Commands that have no result yet are audited as killed.
  ~Session();

  // For all that concerns no single command.
  [[nodiscard]] Sandbox& sandbox() { return *sandbox_; }

  // Throws if the command cannot run, or could not be audited.
  Id start(Command command);
  // Once the command has ended and its output is delivered. It has been audited by then. Call it after
  // each round. It throws NotRun where start() would have thrown, had no checkpoint come first.
  std::optional<Result> take_result(Id id);
  // Whether the command, or its result, is waiting for one.
  [[nodiscard]] bool is_at_checkpoint(Id id) const { return unfinished_.at(id).phase != Phase::kRunning; }
  bool take_stop(Id id) { return sandbox_->take_stop(unfinished_.at(id).in_sandbox); }
  void signal(Id id, int number);
  void resize(Id id, const wire::TerminalSize& size);
  void cancel(Id id, const Ending& why);
  // Ends the sandbox. No result will wait long for a checkpoint.
  void stop(const Ending& why);
  void watch(Poller& poller);
  // Does now what the destructor would. Returns the notes that no result has carried.
  std::vector<std::string> close();

 private:
  enum class Phase {
    kWaiting,  // for the checkpoint before it
    kRunning,
    kEnded,  // its result waits for the checkpoint after it
  };
  struct Unfinished {
    Phase phase = Phase::kWaiting;
    Command command;  // until it runs
    Sandbox::Id in_sandbox = 0;
    std::future<void> checkpoint;  // the one before it, or an interim one
    Clock::time_point next_checkpoint;
    std::future<Recorder::Report> report;
    std::optional<Clock::time_point> report_due;
    std::optional<Result> result;
    std::unique_ptr<AuditEntry> entry;
    WorkspaceUse::Observation others;
  };

  void spawn(Unfinished& command);
  // Each takes the command from one phase to the next, if it is time.
  void advance_waiting(Id id, Unfinished& command);
  void advance_running(Id id, Unfinished& command);
  static bool add_report(Unfinished& command, Result& result);
  void release_workspace();
  void withdraw(Unfinished& command, int exit_code, Outcome outcome, const std::string& reason) const;
  static void hurry(Unfinished& command);
  void save_output();

  std::unique_ptr<Sandbox> sandbox_;
  Options options_;
  std::map<Id, Unfinished> unfinished_;
  Id next_id_ = 1;
  std::optional<WorkspaceUse> workspace_use_;  // while any is running
  bool stopped_ = false;
  std::string unsaved_output_;
  Clock::time_point next_save_;
};

// Null if the factory's policy has no checkpoints. `copy` is the workspace's, in copy mode.
std::unique_ptr<Recorder> recorder_for(const SandboxFactory& factory, const HostPath& copy);

// A session for one command, from the pool if there is one. `copy` is the workspace's, in copy mode.
// `watcher` can give the boot up by throwing.
std::unique_ptr<Session> open_fresh_session(SandboxFactory& factory, Pool* pool, const Image& image,
                                            const Watcher& watcher, const HostPath& copy = {},
                                            std::function<void(Result&)> amend_result = {});

}  // namespace ironctl
