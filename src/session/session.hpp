#pragma once

#include "sandbox/pool.hpp"
#include "session/audit.hpp"
#include "state/workspace_use.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl {

// A sandbox with all that the host keeps about its commands: their audit lines, their recent output, and its
// claims on the workspace and the package cache. A one-shot call is a session that takes one command.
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
  };
  using Id = Sandbox::Id;

  Session(std::unique_ptr<Sandbox> sandbox, Options options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Ends the sandbox. Commands that have no result yet are audited as killed.
  ~Session();

  // For all but starting a command and taking its result.
  [[nodiscard]] Sandbox& sandbox() { return *sandbox_; }

  // Throws if the command cannot run, or could not be audited.
  Id start(Command command);
  // Once the command has ended and its output is delivered. It has been audited by then.
  std::optional<Result> take_result(Id id);
  void watch(Poller& poller);
  // Does now what the destructor would. Returns the notes that no result has carried.
  std::vector<std::string> close();

 private:
  struct Unfinished {
    std::unique_ptr<AuditEntry> entry;
    WorkspaceUse::Observation others;
  };

  void save_output();

  std::unique_ptr<Sandbox> sandbox_;
  Options options_;
  std::map<Id, Unfinished> unfinished_;
  std::optional<WorkspaceUse> workspace_use_;  // while there are any
  std::string unsaved_output_;
  Clock::time_point next_save_;
};

// A session for one command, from the pool if there is one. `copy` is the workspace's, in copy mode.
// `watcher` can give the boot up by throwing.
std::unique_ptr<Session> open_fresh_session(SandboxFactory& factory, Pool* pool, const Image& image,
                                            const Watcher& watcher, const HostPath& copy = {},
                                            std::function<void(Result&)> amend_result = {});

}  // namespace ironctl
