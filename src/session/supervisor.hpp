#pragma once

#include <future>
#include <list>

#include "sandbox/factory.hpp"
#include "session/audit.hpp"
#include "session/protocol.hpp"
#include "state/session_dir.hpp"

namespace ironctl {

// Owns one session's sandbox and runs its clients' commands there, on one thread.
class Supervisor {
 public:
  // Makes the copy if there is to be one, boots, and listens. `lock` is the directory's.
  Supervisor(SandboxFactory& factory, SessionDir dir, Fd lock, SessionRecord record,
             const Watcher& watcher = {});
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // Until the sandbox ends, `stop_fd` becomes readable, or no client has come for `idle_limit`.
  void serve(int stop_fd, std::optional<Clock::duration> idle_limit = std::nullopt);
  // Why serve() returned.
  [[nodiscard]] const std::string& reason() const { return record_.reason; }

 private:
  struct Client {
    std::optional<wire::Link> link;
    std::optional<Execution::Id> command;
    std::optional<AuditEntry> audit;
    bool answered = false;
  };

  void accept_client();
  void handle(Client& client, const wire::Frame& frame);
  void start(Client& client, const wire::Frame& request);
  void tend(Client& client);
  void stop(const std::string& reason);
  void save_output();

  SandboxFactory& factory_;
  SessionDir dir_;
  Fd lock_;
  SessionRecord record_;
  std::unique_ptr<Sandbox> sandbox_;
  Fd listener_;
  std::list<Client> clients_;
  std::string unsaved_output_;
  bool stopping_ = false;
  std::future<void> flushed_;
};

}  // namespace ironctl
