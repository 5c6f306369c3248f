#include "session/client.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "sandbox/stop_switch.hpp"

namespace ironctl {
namespace {

using session_protocol::kCommand;

// A supervisor that takes longer than this is frozen.
constexpr std::chrono::seconds kPatience{10};

}  // namespace

SessionClient::SessionClient(const std::string& state, const std::string& name) : name_(name) {
  refuse_if_stopped(state);
  const SessionDir dir = SessionDir::existing(state, name);
  Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  const Fd folder = open_dir(dir.path());
  const sockaddr_un address = session_protocol::address_in(folder);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    if (dir.is_running())
      throw Error(
          fmt::format("the session {} is starting, stopping or stuck. Try again, or use `ironctl stop {}`",
                      quote(name), name));
    const std::string reason = dir.record().reason;
    throw Error(fmt::format("the session {} is not running ({}). `ironctl start --name {}` takes it up again",
                            quote(name), reason.empty() ? "its supervisor was killed" : reason, name));
  }
  link_.emplace(std::move(socket), [this](const wire::Frame& frame) { handle(frame); });
  for (const auto deadline = Clock::now() + kPatience; !greeting_;) {
    if (!link_->connected() || Clock::now() >= deadline)
      throw Error(fmt::format("the session {} does not answer. Use `ironctl stop {}`, and start it again",
                              quote(name), name));
    Poller poller;
    poller.at(deadline, [] {});
    link_->watch(poller);
    poller.wait();
  }
  if (greeting_->protocol != wire::kProtocol)
    throw Error(fmt::format("another version of ironctl runs the session {}. Stop it, and start it again",
                            quote(name)));
}

void SessionClient::handle(const wire::Frame& frame) {
  if (frame.type == wire::Type::kReport) greeting_ = wire::decode<session_protocol::Greeting>(frame.payload);
  if (frame.type == wire::Type::kSignalled && signalled_) reply_due_.reset();
  if (frame.type == wire::Type::kExit) reply_ = wire::decode<session_protocol::Reply>(frame.payload);
}

void SessionClient::expect_reply_within(Clock::duration time) {
  reply_due_ = std::min(reply_due_.value_or(Clock::time_point::max()), Clock::now() + time);
}

Result SessionClient::run(Command command, const Watcher& also) {
  const uint64_t timeout_ms = command.timeout ? command.timeout->count() : 0;
  link_->send(wire::Type::kStart, kCommand,
              wire::encode(session_protocol::Request{command.script, command.argv, timeout_ms, command.folder,
                                                     command.terminal, command.terminal_type,
                                                     command.out && !command.err}));
  if (command.timeout && !command.out) expect_reply_within(*command.timeout + kPatience);
  Capture out(greeting_->max_output);
  Capture err(greeting_->max_output);
  connect_streams(*link_, kCommand, command, out, err);
  bool gave_up = false;
  while (!gave_up && ((!reply_ && link_->connected()) || link_->active(wire::stdout_of(kCommand)) ||
                      link_->active(wire::stderr_of(kCommand)))) {
    if (reply_ && !reply_->refusal.empty()) throw Error(reply_->refusal);
    if (reply_ && reply_->hurried) expect_reply_within(std::chrono::milliseconds(500));
    Poller poller;
    if (also) also(poller);
    if (reply_due_) poller.at(*reply_due_, [&] { gave_up = reply_due_.has_value(); });
    link_->watch(poller);
    poller.wait();
  }
  link_.reset();
  if (reply_ && !reply_->refusal.empty()) throw Error(reply_->refusal);
  const auto reply = reply_.value_or(session_protocol::Reply{
      .exit_code = kExitKilled,
      .outcome = static_cast<uint32_t>(Outcome::kKilled),
      .notes = {fmt::format("the supervisor of the session {} died or stopped answering", name_)}});
  return {.exit_code = static_cast<int>(reply.exit_code),
          .outcome = static_cast<Outcome>(reply.outcome),
          .out = out.finish(),
          .err = err.finish(),
          .duration = std::chrono::milliseconds(reply.duration_ms),
          .image = reply.image,
          .containment = reply.containment,
          .hurried = reply.hurried || gave_up,
          .notes = reply.notes};
}

void SessionClient::signal(int number) {
  signalled_ = true;
  link_->send(wire::Type::kSignal, kCommand, wire::encode(wire::Number{static_cast<uint32_t>(number)}));
  expect_reply_within(reply_ ? std::chrono::milliseconds(500) : kPatience);
}

void SessionClient::resize(const wire::TerminalSize& size) {
  link_->send(wire::Type::kResize, kCommand, wire::encode(size));
}

void SessionClient::cancel(const std::string& reason) {
  link_->send(wire::Type::kCancel, kCommand, reason);
  expect_reply_within(kPatience);
}

}  // namespace ironctl
