#pragma once

#include "sandbox/pool.hpp"
#include "session/runner.hpp"
#include "state/session_dir.hpp"

namespace ironctl {

// A command in a sandbox of its own, with its audit line, and in copy mode its copy.
class OneShot final : public Runner {
 public:
  explicit OneShot(SandboxFactory& factory, Pool* pool = nullptr) : factory_(factory), pool_(pool) {}
  ~OneShot() override;

  // False if `watcher` cancelled it.
  bool prepare(const Image& image, const Watcher& watcher = {});
  Result run(Command command, const Watcher& watcher) override;
  void signal(int number) override { sandbox_->execution().signal(Execution::kFirst, number); }
  void resize(const wire::TerminalSize& size) override {
    sandbox_->execution().resize(Execution::kFirst, size);
  }
  void cancel(const std::string& reason) override { sandbox_->kill(reason); }

 private:
  // Adds to `watcher` that the pool is refilled if this takes long.
  Watcher refilling(const Watcher& watcher);

  SandboxFactory& factory_;
  Pool* pool_;
  std::optional<SessionDir> session_;
  Fd session_lock_;
  std::unique_ptr<Sandbox> sandbox_;
  bool refill_owed_ = false;
};

}  // namespace ironctl
