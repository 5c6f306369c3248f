#pragma once

#include "sandbox/runsc_container.hpp"
#include "sandbox/sandbox.hpp"

namespace ironctl {

// A sandbox from its launch until somebody takes it. It boots by itself in the background, and can run
// nothing: the only way to a Sandbox is through the containment check. One thread at a time may use it.
class BootingSandbox {
 public:
  explicit BootingSandbox(RunscContainer::Launch launch);
  BootingSandbox(const BootingSandbox&) = delete;
  BootingSandbox& operator=(const BootingSandbox&) = delete;

  [[nodiscard]] const SandboxPlan& plan() const { return *plan_; }
  [[nodiscard]] RunscContainer& container() { return *container_; }

  // Whether it has booted and passed the check.
  [[nodiscard]] bool is_ready() const { return containment_.has_value(); }
  // Readable when advance() has something to do.
  [[nodiscard]] int fd() const { return link_->fd(); }
  // Does what can be done without waiting. Throws a diagnosis, a ContainmentError or a StaleView.
  void advance();

  // Waits until it is ready, and throws as advance() does. Nothing else may be called after it has returned.
  std::unique_ptr<Sandbox> await(const Watcher& watcher = {});

 private:
  void poll_until(Clock::time_point deadline, const Watcher& watcher);

  std::shared_ptr<const SandboxPlan> plan_;
  std::unique_ptr<wire::Link> link_;
  std::unique_ptr<Gateway> gateway_;
  std::unique_ptr<RunscContainer> container_;
  std::optional<wire::Report> report_;
  std::optional<std::string> containment_;
};

// Awaits what `boot` gives, and asks for another if the host's files changed under that meanwhile.
std::unique_ptr<Sandbox> boot_sandbox(const std::function<std::unique_ptr<BootingSandbox>()>& boot,
                                      const Watcher& watcher = {});

}  // namespace ironctl
