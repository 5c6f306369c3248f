#include "session/client.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "state/estop.hpp"
#include "state/session_dir.hpp"

namespace ironctl {
namespace {

using session_protocol::kCommand;

// A fresh sandbox may have to boot first.
constexpr std::chrono::seconds kGreetingTime{40};

Error not_running(const SessionDir& dir) {
  if (dir.is_running()) {
    return Error(
        fmt::format("the session {} is starting, stopping or stuck. Try again, or use `ironctl stop {}`",
                    quote(dir.name()), dir.name()));
  }
  const SessionRecord record = dir.record();
  return Error(
      fmt::format("the session {} is not running ({}). {}", quote(dir.name()), record.reason_for_end(),
                  record.is_shared() ? "The next call with --shared starts it again"
                                     : "`ironctl start --name " + dir.name() + "` takes it up again"));
}

}  // namespace

std::unique_ptr<Runner> connect_to_session(const std::string& state, const std::string& name,
                                           const Watcher& watcher) {
  refuse_if_estop_set(state);
  const SessionDir dir = SessionDir::existing(state, name);
  Fd socket = session_protocol::connect_in(dir.path());
  if (!socket) throw not_running(dir);
  auto client =
      std::make_unique<SupervisorClient>(std::move(socket), "the supervisor of the session " + name);
  if (client->claim({}, SupervisorClient::kPatience, watcher) == SupervisorClient::Answer::kSilent) {
    throw Error(fmt::format("the session {} does not answer. Use `ironctl stop {}`, and start it again",
                            quote(name), name));
  }
  if (!client->await_greeting(watcher)) throw not_running(dir);
  return client;
}

SupervisorClient::SupervisorClient(Fd socket, std::string supervisor)
    : supervisor_(std::move(supervisor)),
      link_(std::in_place, std::move(socket), [this](const wire::Frame& frame) { handle(frame); }) {}

SupervisorClient::Answer SupervisorClient::claim(const session_protocol::Claim& claim,
                                                 Clock::duration patience, const Watcher& watcher) {
  link_->send(session_protocol::kClaim, 0, wire::encode(claim));
  wait_until([this] { return matches_ || greeting_; }, patience, watcher);
  if (!matches_ && !greeting_) return link_->connected() ? Answer::kSilent : Answer::kHungUp;
  // One that greets without a word on the claim has no fingerprint, and serves only those who name it.
  return matches_.value_or(claim.fingerprint.empty()) ? Answer::kMatch : Answer::kMismatch;
}

bool SupervisorClient::await_greeting(const Watcher& watcher) {
  wait_until([this] { return greeting_.has_value(); }, kGreetingTime, watcher);
  if (greeting_ && greeting_->protocol != session_protocol::kVersion)
    throw Error(supervisor_ + " is of another version of ironctl. Stop the session, and start it again");
  return greeting_.has_value();
}

void SupervisorClient::wait_until(const std::function<bool()>& done, Clock::duration patience,
                                  const Watcher& watcher) {
  for (const auto deadline = Clock::now() + patience;
       !done() && link_->connected() && Clock::now() < deadline;) {
    Poller poller;
    if (watcher) watcher(poller);
    poller.wake_at(deadline);
    link_->watch(poller);
    poller.wait();
  }
}

void SupervisorClient::handle(const wire::Frame& frame) {
  if (frame.type == session_protocol::kMatch) {
    match_ = wire::decode<session_protocol::Match>(frame.payload);
    matches_ = true;
  }
  if (frame.type == session_protocol::kMismatch) matches_ = false;
  if (frame.type == session_protocol::kGreeting)
    greeting_ = wire::decode<session_protocol::Greeting>(frame.payload);
  if (frame.type == session_protocol::kSignalled && signalled_) reply_due_.reset();
  if (frame.type == session_protocol::kBusy && reply_due_) *reply_due_ += session_protocol::kBusyInterval;
  if (frame.type == session_protocol::kStopped) stopped_ = true;
  if (frame.type == session_protocol::kChanges) changes_ = wire::decode<WorkspaceChanges>(frame.payload);
  if (frame.type == session_protocol::kReply) reply_ = wire::decode<session_protocol::Reply>(frame.payload);
}

void SupervisorClient::expect_reply_within(Clock::duration time) {
  reply_due_ = std::min(reply_due_.value_or(Clock::time_point::max()), Clock::now() + time);
}

Result SupervisorClient::run(Command command, const Watcher& watcher) {
  const uint64_t timeout_ms = command.timeout ? command.timeout->count() : 0;
  link_->send(session_protocol::kRequest, kCommand,
              wire::encode(session_protocol::Request{
                  command.script, command.argv, timeout_ms, command.directory, command.terminal,
                  command.terminal_type, command.out && !command.err, command.shell, command.cwd,
                  command.report_file, Caller::this_process(), command.client}));
  if (command.timeout && !command.out) expect_reply_within(*command.timeout + kPatience);
  const uint64_t kept = shape_.max_output.value_or(greeting_->max_output);
  Capture out(kept);
  Capture err(kept);
  connect_streams(*link_, kCommand, command, out, err);
  bool gave_up = false;
  while (!gave_up && ((!reply_ && link_->connected()) || link_->active(wire::stdout_of(kCommand)) ||
                      link_->active(wire::stderr_of(kCommand)))) {
    if (reply_ && !reply_->refusal.empty()) throw Error(reply_->refusal);
    if (reply_ && reply_->interrupted) expect_reply_within(std::chrono::milliseconds(500));
    Poller poller;
    if (watcher) watcher(poller);
    if (reply_due_) poller.at(*reply_due_, [&] { gave_up = reply_due_.has_value(); });
    link_->watch(poller);
    poller.wait();
  }
  link_.reset();
  if (reply_ && !reply_->refusal.empty()) throw Error(reply_->refusal);
  const auto reply =
      reply_.value_or(session_protocol::Reply{.exit_code = kExitKilled,
                                              .outcome = static_cast<uint32_t>(Outcome::kKilled),
                                              .notes = {supervisor_ + " died or stopped answering"}});
  shape_.notes.insert(shape_.notes.end(), reply.notes.begin(), reply.notes.end());
  return {.exit_code = static_cast<int>(reply.exit_code),
          .outcome = static_cast<Outcome>(reply.outcome),
          .out = out.finish(),
          .err = err.finish(),
          .duration = std::chrono::milliseconds(reply.duration_ms),
          .image = reply.image,
          .containment = reply.containment,
          .session = shape_.session,
          .interrupted = reply.interrupted || gave_up,
          .notes = shape_.notes,
          .changes = changes_,
          .report = reply.report};
}

void SupervisorClient::signal(int number) {
  signalled_ = true;
  link_->send(session_protocol::kSignal, kCommand, wire::encode(wire::Number{static_cast<uint32_t>(number)}));
  expect_reply_within(reply_ ? std::chrono::milliseconds(500) : kPatience);
}

void SupervisorClient::resize(const wire::TerminalSize& size) {
  link_->send(session_protocol::kResize, kCommand, wire::encode(size));
}

void SupervisorClient::cancel(const std::string& reason) {
  link_->send(session_protocol::kCancel, kCommand, reason);
  expect_reply_within(kPatience);
}

}  // namespace ironctl
