#pragma once

#include <sys/socket.h>

#include <algorithm>

#include "sandbox/sandbox.hpp"
#include "support.hpp"

namespace ironctl {

using namespace std::chrono_literals;

// What a guest would report if it were just as the plan asks.
inline wire::Report sound_report(const SandboxPlan& plan) {
  const auto process = [&](const SandboxPlan::Identity& identity) {
    const std::array<uint32_t, 3> ids{identity.uid, identity.uid, identity.uid};
    return wire::Credentials{.uids = ids,
                             .gids = ids,
                             .capabilities = identity.capabilities,
                             .no_new_privileges = true,
                             .seccomp = true,
                             .process_limit = plan.policy.pids - wire::kUncountedProcesses};
  };
  return {.gvisor = true,
          .root_read_only = true,
          .interfaces = {"lo"},
          .init = process(plan.init),
          .command = process(plan.command)};
}

// All that a Sandbox talks to: an init on a socket pair, which says only what the test tells it to, and a
// container whose state the test sets. It must outlive the sandbox.
class FakeGuest {
 public:
  bool killed = false;
  bool paused = false;
  bool out_of_memory = false;
  std::optional<std::string> reason_to_end;
  std::optional<std::string> replaced_mount;
  std::optional<std::string> exposure;
  std::optional<uint32_t> published_count;
  // Has appeared at a protected path, and is quarantined if a command can have made it.
  std::optional<std::string> new_path;
  std::vector<wire::Frame> received;

  std::unique_ptr<Sandbox> boot(Lifetime lifetime, TimeSource now, const Policy& policy = {}) {
    auto [hosts, guests] = make_socket_pair();
    link_.emplace(std::move(guests), [this](const wire::Frame& frame) { received.push_back(frame); });
    const SandboxPlan::Host host{.root = {.private_mounts = {{GuestPath("/own")}}}};
    const auto plan = std::make_shared<SandboxPlan>(
        plan_sandbox(policy, lifetime, {.name = "fake", .shell = "/bin/sh"}, host));
    auto link = std::make_unique<wire::Link>(std::move(hosts), nullptr);
    auto gateway = std::make_unique<Gateway>(plan->policy, *link);
    return std::make_unique<Sandbox>(Sandbox::Parts{.plan = plan,
                                                    .link = std::move(link),
                                                    .gateway = std::move(gateway),
                                                    .container = std::make_unique<FakeContainer>(*this),
                                                    .containment = "contained",
                                                    .now = std::move(now)});
  }

  void watch(Poller& poller) {
    if (link_) link_->watch(poller);
  }
  void send(wire::Type type, uint32_t id, std::string_view payload = {}) {
    if (link_) link_->send(type, id, payload);
  }
  void end_output(uint32_t id, std::string_view out = {}) {
    send(wire::Type::kData, wire::stdout_of(id), out);
    for (const uint32_t stream : {wire::stdout_of(id), wire::stderr_of(id)}) send(wire::Type::kEnd, stream);
  }
  void exit(uint32_t id, uint32_t wait_status, std::string_view out = {}) {
    end_output(id, out);
    send(wire::Type::kExit, id, wire::encode(wire::Number{wait_status}));
  }
  void report_processes(uint32_t count) { send(wire::Type::kPong, 0, wire::encode(wire::Number{count})); }
  void die() { link_.reset(); }

  [[nodiscard]] int count(wire::Type type) const {
    return static_cast<int>(std::ranges::count(received, type, &wire::Frame::type));
  }

 private:
  class FakeContainer final : public Container {
   public:
    explicit FakeContainer(FakeGuest& guest) : guest_(guest) { make_dirs(bundle_); }

    [[nodiscard]] const std::string& name() const override { return name_; }
    [[nodiscard]] const std::string& bundle() const override { return bundle_; }
    void kill() override {
      guest_.killed = true;
      if (guest_.link_) ::shutdown(guest_.link_->fd(), SHUT_RDWR);
    }
    void kill_and_wait() override { kill(); }
    void set_paused(bool now_paused) override { guest_.paused = now_paused; }
    [[nodiscard]] bool out_of_memory() const override { return guest_.out_of_memory; }
    [[nodiscard]] Clock::duration memory_check_interval() const override { return 250ms; }
    [[nodiscard]] std::optional<std::string> find_replaced_mount() const override {
      return guest_.replaced_mount;
    }
    std::optional<wire::GitFiles> take_new_git_files() override { return std::nullopt; }
    [[nodiscard]] std::optional<std::string> reason_to_end() override { return guest_.reason_to_end; }
    void publish_process_count(std::optional<uint32_t> count) override { guest_.published_count = count; }
    [[nodiscard]] int file_events_fd() const override { return -1; }
    FileEvents read_file_events() override {
      return guest_.exposure   ? FileEvents::kAtHiddenPath
             : guest_.new_path ? FileEvents::kSome
                               : FileEvents::kNone;
    }
    [[nodiscard]] std::optional<Clock::time_point> next_file_check() const override { return std::nullopt; }
    FileNews check_files(const FileCheck& check) override {
      const auto path = std::exchange(guest_.new_path, std::nullopt);
      const auto cause = std::exchange(guest_.exposure, std::nullopt);
      if (!check.active) return {};
      return {path ? std::vector{*path + " was quarantined"} : std::vector<std::string>(), cause};
    }
    void start_relay(std::chrono::milliseconds /*missed*/) override {}
    [[nodiscard]] std::optional<std::string> explain(std::string_view complaint) const override {
      return "about <" + std::string(complaint) + ">";
    }

   private:
    FakeGuest& guest_;
    Scratch scratch_;
    std::string name_ = "ic-sbx-fake";
    std::string bundle_ = scratch_ / "bundle";
  };

  std::optional<wire::Link> link_;
};

// Polls, with no waiting, for more rounds than any exchange over socket pairs takes.
inline void settle(const Watcher& parties) {
  for (int round = 0; round < 12; ++round) {
    Poller poller;
    poller.wake_at(Clock::now());
    parties(poller);
    poller.wait();
  }
}

}  // namespace ironctl
