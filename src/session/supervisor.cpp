#include "session/supervisor.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/loopback.hpp"
#include "state/estop.hpp"
#include "state/rotating_log.hpp"
#include "state/run_record.hpp"

namespace ironctl {
namespace {

using session_protocol::kCommand;
using std::chrono::milliseconds;

// Further ones wait in the socket's queue.
constexpr size_t kMaxClients = 64;
constexpr size_t kOutputKept = 128 * kKiB;
constexpr milliseconds kSaveInterval{200};
// For clients to take their last output.
constexpr milliseconds kFarewell{500};

}  // namespace

Supervisor::Supervisor(SandboxFactory& factory, SessionDir dir, Fd lock, SessionRecord record,
                       const Watcher& watcher)
    : factory_(factory), dir_(std::move(dir)), lock_(std::move(lock)), record_(std::move(record)) {
  const std::optional<SessionRecord> before = dir_.has_record() ? std::optional(dir_.record()) : std::nullopt;
  try {
    refuse_if_estop_set(factory_.locations().state);
    const Image image = factory_.open_image(record_.image, watcher);
    const std::string copy = dir_.set_up(record_, factory_.policy(), factory_.locations());
    make_ready(
        sandbox_, [&] { return factory_.boot(image, {.session = dir_.name(), .copy = copy}); }, watcher);
    sandbox_->execution().set_tap([this](std::string_view bytes) {
      if (unsaved_output_.append(bytes).size() > 2 * kOutputKept)
        unsaved_output_.erase(0, unsaved_output_.size() - kOutputKept);
    });
    listener_ = session_protocol::listen_in(lock_);
    if (!copy.empty()) flushed_ = std::async(std::launch::async, [this] { dir_.flush_copy(); });
  } catch (const Error&) {
    sandbox_.reset();
    // A failed start changes nothing, unless it has made a copy, which the new record describes.
    if (!before) dir_.remove();
    if (before && before->workspace == record_.workspace) dir_.save(*before);
    throw;
  }
}

Supervisor::~Supervisor() {
  clients_.clear();
  sandbox_.reset();
  ::unlinkat(lock_.get(), "socket", 0);
  try {
    dir_.save(record_);
  } catch (const Error&) {
    // Only the reason for its end is lost.
    return;
  }
}

void Supervisor::serve(int stop_fd, std::optional<Clock::duration> idle_limit) {
  Execution& execution = sandbox_->execution();
  auto idle_since = Clock::now();
  auto next_save = idle_since;
  std::optional<Clock::time_point> leave_at;
  while (!leave_at || (!clients_.empty() && Clock::now() < *leave_at)) {
    Poller poller;
    if (!stopping_) poller.on_readable(stop_fd, [this] { stop("the session was stopped"); });
    if (!stopping_ && idle_limit && clients_.empty())
      poller.at(idle_since + *idle_limit, [this] { stop("the session expired, as it was idle"); });
    if (clients_.size() < kMaxClients) poller.on_readable(listener_.get(), [this] { accept_client(); });
    if (!unsaved_output_.empty())
      poller.at(next_save, [&] { save_output(), next_save = Clock::now() + kSaveInterval; });
    if (leave_at) poller.at(*leave_at, [] {});
    for (Client& client : clients_) client.link->watch(poller);
    execution.watch(poller);
    poller.wait();
    for (Client& client : clients_) tend(client);
    if (!clients_.empty()) idle_since = Clock::now();
    clients_.remove_if([](const Client& client) { return !client.link->connected() && !client.command; });
    if (execution.ending() && !leave_at) leave_at = Clock::now() + kFarewell;
  }
  Result last{.exit_code = kExitKilled, .outcome = Outcome::kKilled};
  execution.add_news(last);
  for (Client& client : clients_) {
    if (client.command && client.audit) client.audit->finish(last);
  }
  for (const std::string& note : last.notes) unsaved_output_ += "ironctl: " + note + "\n";
  save_output();
  const Execution::Ending ending = execution.ending().value_or(Execution::Ending{Outcome::kKilled, ""});
  record_.ended =
      stopping_ || was_asked_to_stop(sandbox_->bundle()) ? "stopped" : outcome_name(ending.outcome);
  record_.reason = ending.reason;
}

void Supervisor::stop(const std::string& reason) {
  stopping_ = true;
  sandbox_->kill(reason);
}

void Supervisor::accept_client() {
  Fd socket = accept_connection(listener_);
  if (!socket) return;
  Client& client = clients_.emplace_back();
  client.link.emplace(std::move(socket),
                      [this, &client](const wire::Frame& frame) { handle(client, frame); });
  session_protocol::send_greeting(*client.link, factory_.policy());
}

void Supervisor::handle(Client& client, const wire::Frame& frame) {
  Execution& execution = sandbox_->execution();
  if (frame.type == wire::Type::kStart && !client.command && !client.answered) return start(client, frame);
  if (!client.command) return;
  if (frame.type == wire::Type::kResize)
    execution.resize(*client.command, wire::decode<wire::TerminalSize>(frame.payload));
  if (frame.type == wire::Type::kCancel) execution.cancel(*client.command, {Outcome::kKilled, frame.payload});
  if (frame.type == wire::Type::kSignal) {
    execution.signal(*client.command, static_cast<int>(wire::decode<wire::Number>(frame.payload).value));
    client.link->send(wire::Type::kSignalled, kCommand);
  }
}

void Supervisor::start(Client& client, const wire::Frame& request) {
  try {
    Command command = session_protocol::accept_command(*client.link, request, factory_.policy());
    validate_command(command, sandbox_->image());
    client.audit.emplace(factory_, *sandbox_, dir_.name(), command);
    client.command = sandbox_->execution().start(std::move(command));
  } catch (const Error& error) {
    client.answered = true;
    session_protocol::send_refusal(*client.link, error.what());
  }
}

void Supervisor::tend(Client& client) {
  if (!client.command || !client.audit) return;
  Execution& execution = sandbox_->execution();
  if (!client.link->connected())
    execution.cancel(*client.command, {Outcome::kKilled, "its caller went away"});
  auto result = execution.take_result(*client.command);
  if (!result) return;
  client.audit->finish(*result);
  save_output();
  client.command.reset();
  client.answered = true;
  session_protocol::send_result(*client.link, *result);
}

void Supervisor::save_output() {
  try {
    if (!unsaved_output_.empty())
      append_to_log(dir_.output_path(), std::exchange(unsaved_output_, {}), 2 * kOutputKept);
  } catch (const Error&) {
    // A full disk costs the recent output, and not the session.
    return;
  }
}

}  // namespace ironctl
