#include "sandbox/booting_sandbox.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include "base/log.hpp"

namespace ironctl {

BootingSandbox::BootingSandbox(RunscContainer::Launch launch) : plan_(launch.plan) {
  // Sockets, because a guest process could reopen a pipe through /proc.
  auto [ours, theirs] = make_socket_pair();
  // With room for a whole window, a flood of output wakes both ends less often.
  const int room = wire::kWindow;
  for (const Fd* end : {&ours, &theirs}) ::setsockopt(end->get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  link_ = std::make_unique<wire::Link>(std::move(ours), [this](const wire::Frame& frame) {
    if (frame.type != wire::Type::kReport || report_) throw Error("the guest sent an unexpected message");
    if (wire::decode<wire::Number>(frame.payload).value != wire::kProtocol)
      throw Error("ironctl-guest is from another build. Build or install ironctl again");
    report_ = wire::decode<wire::Report>(frame.payload);
  });
  gateway_ = std::make_unique<Gateway>(plan_->policy, *link_, launch.network);
  container_ = std::make_unique<RunscContainer>(std::move(launch), theirs);
  wire::Setup setup = container_->make_setup();
  gateway_->complete_setup(setup.network);
  link_->send(wire::Type::kSetup, 0, wire::encode(setup));
  link_->flush();
}

void BootingSandbox::advance() {
  if (!is_ready()) poll_until(Clock::now(), {});
}

void BootingSandbox::poll_until(Clock::time_point deadline, const Watcher& watcher) {
  Poller poller;
  if (watcher) watcher(poller);
  poller.wake_at(deadline);
  link_->watch(poller);
  poller.wait();
  if (!link_->fault().empty())
    container_->fail_boot("what runsc started is not ironctl's guest: " + link_->fault());
  if (report_) {
    containment_ = container_->finish_boot(*report_);
  } else if (!link_->connected()) {
    container_->fail_boot("");
  }
}

std::unique_ptr<Sandbox> BootingSandbox::await(const Watcher& watcher) {
  constexpr std::chrono::seconds kBootTime{30};
  container_->set_paused(false);
  container_->leave_background();
  for (const auto deadline = Clock::now() + kBootTime; !containment_; poll_until(deadline, watcher)) {
    if (Clock::now() >= deadline)
      container_->fail_boot(fmt::format("runsc did not finish booting within {} s", kBootTime.count()));
  }
  return std::make_unique<Sandbox>(Sandbox::Parts{.plan = plan_,
                                                  .link = std::move(link_),
                                                  .gateway = std::move(gateway_),
                                                  .container = std::move(container_),
                                                  .containment = *containment_});
}

std::unique_ptr<Sandbox> boot_sandbox(const std::function<std::unique_ptr<BootingSandbox>()>& boot,
                                      const Watcher& watcher) {
  for (int attempts = 4;; --attempts) {
    try {
      return boot()->await(watcher);
    } catch (const StaleView& error) {
      if (attempts == 1) throw;
      log(LogLevel::kDebug, "booting again", error);
    }
  }
}

}  // namespace ironctl
