#pragma once

#include "session/runner.hpp"
#include "session/session.hpp"
#include "state/session_dir.hpp"

namespace ironctl {

// Runs one command in a fresh sandbox that this process owns. In copy mode it makes the copy first, and keeps
// that as a stopped session if the command has changed it.
class OneShot final : public Runner {
 public:
  explicit OneShot(SandboxFactory& factory, Pool* pool = nullptr) : factory_(factory), pool_(pool) {}
  ~OneShot() override;

  // Returns when the sandbox is ready, which the rest needs. `watcher` can give that up by throwing.
  void prepare(const Image& image, const Watcher& watcher = {});

  Result run(Command command, const Watcher& watcher) override;
  void signal(int number) override { session_->signal(command_, number); }
  void resize(const wire::TerminalSize& size) override { session_->resize(command_, size); }
  void cancel(const std::string& reason) override { session_->cancel(command_, {.reason = reason}); }

 private:
  void keep_changes(Result& result);

  SandboxFactory& factory_;
  Pool* pool_;
  std::optional<SessionDir> copy_;
  Fd copy_lock_;
  std::unique_ptr<Session> session_;
  Session::Id command_ = 0;
};

}  // namespace ironctl
