#include "sandbox/process.hpp"

#include <sys/wait.h>

#include <csignal>
#include <random>

#include "support.hpp"

namespace ironctl {
namespace {

using namespace std::chrono_literals;
using Alarm = Process::Alarm;
constexpr Clock::time_point kStarted{100s};

Process started_process(bool streaming = true) {
  return {{.timeout = 10s, .answer_time = 1s, .streaming = streaming}, kStarted};
}

auto due(Clock::duration after, Alarm alarm) {
  return std::optional(std::pair(kStarted + after, alarm));
}

TEST(Process, IsDoneOnlyWithBothItsStatusAndItsOutput) {
  Process process = started_process();
  process.on_output_end();
  EXPECT_EQ(process.state(), Process::State::kRunning);
  process.on_exit(W_EXITCODE(3, 0), kStarted + 2s);
  EXPECT_EQ(process.state(), Process::State::kDraining);
  process.on_output_end();
  ASSERT_EQ(process.state(), Process::State::kDone);
  const Result result = process.result(kStarted + 2s);
  EXPECT_EQ(std::tuple(result.exit_code, result.outcome, result.duration),
            std::tuple(3, Outcome::kExited, 2000ms));
}

TEST(Process, ACancelledOneWaitsForAllItsProcessesAndNotJustTheFirst) {
  Process process = started_process();
  EXPECT_EQ(process.next_alarm(), due(10s, Alarm::kTimeLimit));
  EXPECT_TRUE(process.on_cancel(process.time_limit_ending(), kStarted + 10s));
  EXPECT_FALSE(process.on_cancel({.reason = "again"}, kStarted + 11s));
  process.on_exit(SIGKILL, kStarted + 11s);
  process.on_signal_delivered();
  EXPECT_EQ(process.next_alarm(), due(12s, Alarm::kNoAnswer));
  process.on_cancelled();
  process.on_output_end();
  EXPECT_EQ(process.result(kStarted).exit_code, kExitTimedOut);
  EXPECT_THAT(process.result(kStarted).notes, ElementsAre("the command was ended at its time limit of 10 s"));
}

TEST(Process, ASignalMustBeConfirmedInTime) {
  Process process = started_process();
  EXPECT_TRUE(process.on_signal(kStarted + 1s));
  EXPECT_TRUE(process.on_signal(kStarted + 1500ms));
  EXPECT_EQ(process.next_alarm(), due(2s, Alarm::kNoAnswer));
  process.on_signal_delivered();
  EXPECT_EQ(process.next_alarm(), due(10s, Alarm::kTimeLimit));
}

TEST(Process, AReaderMayBeSlowUntilASignalComes) {
  Process process = started_process();
  process.on_exit(0, kStarted + 1s);
  EXPECT_EQ(process.next_alarm(), std::nullopt);
  EXPECT_FALSE(process.on_signal(kStarted + 60s));
  EXPECT_EQ(process.next_alarm(), due(60500ms, Alarm::kStalledOutput));
  process.on_output_end();
  EXPECT_TRUE(process.result(kStarted).interrupted);

  Process captured = started_process(false);
  captured.on_exit(0, kStarted + 1s);
  EXPECT_EQ(captured.next_alarm(), due(12s, Alarm::kStalledOutput));
}

TEST(Process, KeepsItsStatusAtTheSandboxsEndUnlessOutputIsLost) {
  for (const bool lost : {false, true}) {
    Process process = started_process();
    process.on_exit(0, kStarted);
    process.on_sandbox_end({.reason = "gone"}, lost, kStarted);
    process.on_output_end();
    EXPECT_EQ(process.result(kStarted).exit_code, lost ? kExitKilled : 0);
  }
}

TEST(Process, NeverGoesBackAndIsNeverLeftWithoutADeadline) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    Process process = started_process(false);
    Clock::time_point now = kStarted;
    for (int step = 0; step < 12; ++step, now += 700ms) {
      const Process::State before = process.state();
      const std::array<std::function<void()>, 7> events{
          [&] { std::ignore = process.on_signal(now); },
          [&] { std::ignore = process.on_cancel({.reason = "cancelled"}, now); },
          [&] { process.on_signal_delivered(); },
          [&] { process.on_exit(static_cast<int>(random() % 2) * SIGTERM, now); },
          [&] { process.on_cancelled(); },
          [&] { process.on_sandbox_end({.reason = "ended"}, random() % 2 == 0, now); },
          [&] { process.on_output_end(); }};
      events.at(random() % events.size())();
      ASSERT_GE(process.state(), before) << round;
      ASSERT_EQ(process.next_alarm().has_value(), process.state() != Process::State::kDone) << round;
    }
  }
}

}  // namespace
}  // namespace ironctl
