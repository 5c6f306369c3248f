#include "sandbox/process.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include "base/spawn.hpp"

namespace ironctl {
namespace {

// For a stalled reader, once a signal has shown that somebody wants this over.
constexpr std::chrono::milliseconds kOutputPatience{500};

}  // namespace

bool Process::on_signal(Clock::time_point now) {
  signalled_ = true;
  if (state_ == State::kDraining) hurry_output(now);
  if (state_ != State::kRunning) return false;
  if (!answer_due_) answer_due_ = now + options_.answer_time;
  return true;
}

bool Process::on_cancel(Ending why, Clock::time_point now) {
  if (state_ != State::kRunning) return false;
  state_ = State::kCancelling;
  ending_ = std::move(why);
  answer_due_ = answer_due_.value_or(now + 2 * options_.answer_time);
  return true;
}

void Process::on_signal_delivered() {
  if (state_ == State::kRunning) answer_due_.reset();
}

void Process::on_exit(int wait_status, Clock::time_point now) {
  if (state_ != State::kRunning) return;
  state_ = State::kDraining;
  wait_status_ = wait_status;
  if (signalled_ && WIFSIGNALED(wait_status)) hurry_output(now);
}

void Process::on_cancelled() {
  if (state_ == State::kCancelling) state_ = State::kDraining;
}

void Process::on_sandbox_end(const Ending& why, bool output_lost, Clock::time_point now) {
  if (state_ == State::kDone) return;
  if (state_ != State::kDraining || output_lost) ending_ = why;
  state_ = State::kDraining;
  if (signalled_) hurry_output(now);
}

void Process::on_output_end() {
  if (state_ == State::kDraining) state_ = State::kDone;
}

void Process::hurry_output(Clock::time_point now) {
  if (!output_due_) output_due_ = now + kOutputPatience;
}

std::optional<std::pair<Clock::time_point, Process::Alarm>> Process::next_alarm() const {
  std::optional<std::pair<Clock::time_point, Alarm>> next;
  const auto consider = [&](std::optional<Clock::time_point> time, Alarm alarm) {
    if (time && (!next || *time < next->first)) next = {*time, alarm};
  };
  const auto time_limit = options_.timeout ? std::optional(started_ + *options_.timeout) : std::nullopt;
  switch (state_) {
    case State::kRunning:
      consider(time_limit, Alarm::kTimeLimit);
      consider(answer_due_, Alarm::kNoAnswer);
      break;
    case State::kCancelling:
      consider(answer_due_, Alarm::kNoAnswer);
      break;
    case State::kDraining:
      consider(output_due_, Alarm::kStalledOutput);
      // With no reader to wait for, only the guest can be holding the output back.
      if (time_limit && !options_.streaming)
        consider(*time_limit + 2 * options_.answer_time, Alarm::kStalledOutput);
      break;
    case State::kDone:
      break;
  }
  return next;
}

Ending Process::time_limit_ending() const {
  const double seconds =
      std::chrono::duration<double>(options_.timeout.value_or(std::chrono::seconds(0))).count();
  return {Outcome::kTimedOut, fmt::format("the command was ended at its time limit of {} s", seconds)};
}

Result Process::result(Clock::time_point now) const {
  Result result{.exit_code = exit_code_of(wait_status_),
                .outcome = WIFSIGNALED(wait_status_) ? Outcome::kSignaled : Outcome::kExited,
                .duration = std::chrono::duration_cast<std::chrono::milliseconds>(now - started_),
                .interrupted = output_due_.has_value()};
  if (ending_) {
    result.outcome = ending_->outcome;
    result.exit_code = ending_->outcome == Outcome::kTimedOut ? kExitTimedOut : kExitKilled;
    result.notes.push_back(ending_->reason + (ending_->advice.empty() ? "" : ". " + ending_->advice));
  }
  return result;
}

}  // namespace ironctl
