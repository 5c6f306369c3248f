#include <sys/wait.h>

#include <csignal>

#include "fake_guest.hpp"

namespace ironctl {
namespace {

class SandboxTest : public testing::Test {
 protected:
  using State = Sandbox::State;
  using Type = wire::Type;

  void boot(Lifetime lifetime) {
    sandbox = guest.boot(lifetime, [this] { return now; });
  }

  // Lets the time pass at one stroke, and all that is due happen.
  void pass(Clock::duration time = {}) {
    now += time;
    settle([this](Poller& poller) {
      guest.watch(poller);
      sandbox->watch(poller);
    });
  }

  Sandbox::Id spawn(std::optional<std::chrono::milliseconds> timeout = {}) {
    const Sandbox::Id id = sandbox->spawn({.script = "work", .timeout = timeout});
    pass();
    return id;
  }

  Result result_of(Sandbox::Id id) {
    pass();
    return sandbox->take_result(id).value_or(Result{.exit_code = -1, .notes = {"it has no result yet"}});
  }

  void run_one_and_report(uint32_t processes) {
    const Sandbox::Id id = spawn();
    guest.exit(id, 0);
    ASSERT_EQ(result_of(id).exit_code, 0);
    guest.report_processes(processes);
    pass();
  }

  Clock::time_point now = Clock::now();
  FakeGuest guest;
  std::unique_ptr<Sandbox> sandbox;
};

TEST_F(SandboxTest, OneForASingleCommandEndsWithIt) {
  boot(Lifetime::kOneCommand);
  const Sandbox::Id id = spawn();
  EXPECT_THAT(failure_of([&] { spawn(); }), HasSubstr("only one command"));
  EXPECT_EQ(guest.count(Type::kStart), 1);
  guest.exit(id, W_EXITCODE(7, 0), "out");
  const Result result = result_of(id);
  EXPECT_EQ(std::tuple(result.exit_code, result.out.text, result.containment),
            std::tuple(7, "out", "contained"));
  EXPECT_TRUE(guest.killed);
}

TEST_F(SandboxTest, ATimeLimitKillsAFreshOneWithoutAskingTheGuest) {
  boot(Lifetime::kOneCommand);
  const Sandbox::Id id = spawn(5s);
  pass(4999ms);
  EXPECT_FALSE(guest.killed);
  pass(1ms);
  EXPECT_EQ(sandbox->state(), State::kEnded);
  EXPECT_EQ(result_of(id).outcome, Outcome::kTimedOut);
}

TEST_F(SandboxTest, ATimeLimitInALastingOneEndsOnlyThatCommand) {
  boot(Lifetime::kLasting);
  const Sandbox::Id slow = spawn(5s);
  const Sandbox::Id other = spawn();
  pass(5s);
  ASSERT_EQ(guest.count(Type::kCancel), 1);
  guest.exit(slow, SIGKILL);
  EXPECT_EQ(result_of(slow).exit_code, -1);
  guest.send(Type::kCancelled, slow);
  EXPECT_EQ(result_of(slow).outcome, Outcome::kTimedOut);
  guest.exit(other, 0);
  EXPECT_EQ(result_of(other).exit_code, 0);
  EXPECT_EQ(sandbox->state(), State::kRunning);
}

TEST_F(SandboxTest, AnInitThatIgnoresASignalOrACancelEndsIt) {
  for (const bool cancel : {false, true}) {
    boot(Lifetime::kLasting);
    const Sandbox::Id id = spawn();
    cancel ? sandbox->cancel(id, {.reason = "asked"}) : sandbox->signal(id, SIGINT);
    pass(cancel ? 2999ms : 1499ms);
    EXPECT_EQ(sandbox->state(), State::kRunning);
    pass(1ms);
    EXPECT_THAT(result_of(id).notes, ElementsAre(HasSubstr("init stopped answering")));
  }
}

TEST_F(SandboxTest, ItPausesWhenIdleAndResumesForACommand) {
  boot(Lifetime::kLasting);
  run_one_and_report(2);
  pass(2s);
  EXPECT_EQ(sandbox->state(), State::kRunning) << "a background process is left";
  guest.report_processes(1);
  pass();
  pass(2s);
  EXPECT_EQ(sandbox->state(), State::kPaused);
  EXPECT_TRUE(guest.paused);
  spawn();
  EXPECT_FALSE(guest.paused);
}

TEST_F(SandboxTest, AnUnansweredPingShowsInItsStatus) {
  boot(Lifetime::kLasting);
  spawn();
  pass(2s);
  EXPECT_EQ(guest.published_count, 1U);
  pass(2s);
  EXPECT_EQ(guest.published_count, std::nullopt);
}

TEST_F(SandboxTest, MemoryIsCheckedBeforeAStatusIsBelieved) {
  boot(Lifetime::kOneCommand);
  const Sandbox::Id id = spawn();
  guest.out_of_memory = true;
  guest.exit(id, W_EXITCODE(1, 0));
  EXPECT_EQ(result_of(id).outcome, Outcome::kOutOfMemory);
}

TEST_F(SandboxTest, NothingGetsOutOnceAHiddenFileIsExposed) {
  boot(Lifetime::kOneCommand);
  const Sandbox::Id id = spawn();
  guest.exposure = ".env was replaced";
  guest.exit(id, 0, "the secret");
  const Result result = result_of(id);
  EXPECT_EQ(result.out.text, "");
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr(".env was replaced")));
}

TEST_F(SandboxTest, AnExposureEndsTheCommandsOfALastingSandboxAndNotTheSandbox) {
  boot(Lifetime::kLasting);
  std::string seen;
  sandbox->set_tap([&](std::string_view bytes) { seen += bytes; });
  const Sandbox::Id id = spawn();
  guest.exposure = ".env was replaced";
  guest.send(Type::kBackground, 0, "the secret");
  guest.exit(id, 0, "the secret");
  const Result result = result_of(id);
  EXPECT_EQ(result.exit_code, kExitKilled);
  EXPECT_EQ(result.out.text + seen, "");
  EXPECT_EQ(guest.count(Type::kPurge), 1);

  guest.send(Type::kPurged, 0);
  const Sandbox::Id next = spawn();
  guest.exit(next, 0, "later");
  EXPECT_EQ(result_of(next).out.text, "later");
}

TEST_F(SandboxTest, AComplaintThatACoverCanCauseIsExplainedOnce) {
  boot(Lifetime::kLasting);
  const Sandbox::Id id = spawn();
  guest.exit(id, 0, "fine\na: Read-only file system!\na: Read-only file system!\nb: Device or resource busy");
  EXPECT_THAT(result_of(id).notes,
              ElementsAre("about <a: Read-only file system!>", "about <b: Device or resource busy>"));
}

TEST_F(SandboxTest, ADeathOrABreachOfTheProtocolEndsEveryCommand) {
  const std::vector<std::pair<std::function<void()>, std::string>> cases{
      {[&] { guest.die(); }, "the sandbox died"},
      {[&] { guest.send(Type::kSetup, 0); }, "unexpected message"},
      {[&] { guest.reason_to_end = "it was asked to stop"; }, "it was asked to stop"}};
  for (const auto& [happen, note] : cases) {
    boot(Lifetime::kLasting);
    const std::array ids{spawn(), spawn()};
    happen();
    pass(2s);
    for (const Sandbox::Id id : ids) EXPECT_THAT(result_of(id).notes, ElementsAre(HasSubstr(note)));
    EXPECT_THAT(failure_of([&] { spawn(); }), HasSubstr(note));
  }
}

TEST_F(SandboxTest, ACommandThatFailsItsCheckEndsIt) {
  boot(Lifetime::kLasting);
  const Sandbox::Id id = spawn();
  wire::Report report = sound_report(sandbox->plan());
  report.command.capabilities = 1;
  guest.send(Type::kCheckFailed, id, wire::encode(report));
  guest.exit(id, W_EXITCODE(126, 0));
  EXPECT_THAT(result_of(id).notes, ElementsAre(HasSubstr("did not run: it has capabilities")));
  EXPECT_FALSE(sandbox->verify());
}

TEST_F(SandboxTest, WhatAppearsWhileNoCommandHasAProcessIsNotMoved) {
  boot(Lifetime::kLasting);
  run_one_and_report(2);
  guest.new_path = ".envrc";
  pass();
  const Sandbox::Id first = spawn();
  guest.exit(first, 0);
  EXPECT_THAT(result_of(first).notes, ElementsAre(".envrc was quarantined"))
      << "a background process made it";

  pass();
  guest.report_processes(1);
  pass();
  guest.new_path = ".envrc";
  pass(2s);
  ASSERT_TRUE(sandbox->verify());
  const Sandbox::Id second = spawn();
  guest.exit(second, 0);
  EXPECT_THAT(result_of(second).notes, testing::IsEmpty());
}

}  // namespace
}  // namespace ironctl
