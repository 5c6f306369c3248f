#include "session/client.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "state/estop.hpp"

namespace ironctl {
namespace {

using session_protocol::kCommand;

// A supervisor that takes longer than this is frozen.
constexpr std::chrono::seconds kPatience{10};

}  // namespace

std::unique_ptr<Runner> connect_to_session(const std::string& state, const std::string& name) {
  refuse_if_estop_set(state);
  const SessionDir dir = SessionDir::existing(state, name);
  Fd socket = session_protocol::connect_in(dir.path());
  if (!socket) {
    if (dir.is_running())
      throw Error(
          fmt::format("the session {} is starting, stopping or stuck. Try again, or use `ironctl stop {}`",
                      quote(name), name));
    const std::string reason = dir.record().reason;
    throw Error(fmt::format("the session {} is not running ({}). `ironctl start --name {}` takes it up again",
                            quote(name), reason.empty() ? "its supervisor was killed" : reason, name));
  }
  auto client =
      std::make_unique<SupervisorClient>(std::move(socket), "the supervisor of the session " + name);
  const std::optional<uint32_t> version = client->await_greeting(kPatience);
  if (!version)
    throw Error(fmt::format("the session {} does not answer. Use `ironctl stop {}`, and start it again",
                            quote(name), name));
  if (version != session_protocol::kVersion)
    throw Error(fmt::format("another version of ironctl runs the session {}. Stop it, and start it again",
                            quote(name)));
  return client;
}

SupervisorClient::SupervisorClient(Fd socket, std::string supervisor)
    : supervisor_(std::move(supervisor)),
      link_(std::in_place, std::move(socket), [this](const wire::Frame& frame) { handle(frame); }) {}

std::optional<uint32_t> SupervisorClient::await_greeting(Clock::duration patience, int interrupt_fd) {
  bool interrupted = false;
  for (greeting_due_ = Clock::now() + patience; !greeting_;) {
    if (interrupted || !link_->connected() || Clock::now() >= greeting_due_) return std::nullopt;
    Poller poller;
    poller.at(greeting_due_, [] {});
    poller.on_readable(interrupt_fd, [&] { interrupted = true; });
    link_->watch(poller);
    poller.wait();
  }
  return greeting_->protocol;
}

void SupervisorClient::handle(const wire::Frame& frame) {
  if (frame.type == wire::Type::kPong) greeting_due_ = Clock::now() + kPatience;
  if (frame.type == wire::Type::kReport) greeting_ = wire::decode<session_protocol::Greeting>(frame.payload);
  if (frame.type == wire::Type::kSignalled && signalled_) reply_due_.reset();
  if (frame.type == wire::Type::kExit) reply_ = wire::decode<session_protocol::Reply>(frame.payload);
}

void SupervisorClient::expect_reply_within(Clock::duration time) {
  reply_due_ = std::min(reply_due_.value_or(Clock::time_point::max()), Clock::now() + time);
}

Result SupervisorClient::run(Command command, const Watcher& watcher) {
  const uint64_t timeout_ms = command.timeout ? command.timeout->count() : 0;
  link_->send(wire::Type::kStart, kCommand,
              wire::encode(session_protocol::Request{command.script, command.argv, timeout_ms,
                                                     command.directory, command.terminal,
                                                     command.terminal_type, command.out && !command.err}));
  if (command.timeout && !command.out) expect_reply_within(*command.timeout + kPatience);
  Capture out(greeting_->max_output);
  Capture err(greeting_->max_output);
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
  return {.exit_code = static_cast<int>(reply.exit_code),
          .outcome = static_cast<Outcome>(reply.outcome),
          .out = out.finish(),
          .err = err.finish(),
          .duration = std::chrono::milliseconds(reply.duration_ms),
          .image = reply.image,
          .containment = reply.containment,
          .interrupted = reply.interrupted || gave_up,
          .notes = reply.notes};
}

void SupervisorClient::signal(int number) {
  signalled_ = true;
  link_->send(wire::Type::kSignal, kCommand, wire::encode(wire::Number{static_cast<uint32_t>(number)}));
  expect_reply_within(reply_ ? std::chrono::milliseconds(500) : kPatience);
}

void SupervisorClient::resize(const wire::TerminalSize& size) {
  link_->send(wire::Type::kResize, kCommand, wire::encode(size));
}

void SupervisorClient::cancel(const std::string& reason) {
  link_->send(wire::Type::kCancel, kCommand, reason);
  expect_reply_within(kPatience);
}

}  // namespace ironctl
