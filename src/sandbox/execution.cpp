#include "sandbox/execution.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/spawn.hpp"
#include "state/estop.hpp"
#include "state/run_record.hpp"

namespace ironctl {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view kStopped = "the emergency stop ended the sandbox";
// A command can stop the guest's init, so the host does not wait on it for long.
constexpr milliseconds kAnswerTime{1500};
constexpr milliseconds kPingInterval{2000};
// For a stalled reader, once a signal has shown that somebody wants this over.
constexpr milliseconds kOutputPatience{500};

}  // namespace

Execution::Execution(Parts parts)
    : parts_(std::move(parts)),
      next_memory_check_(Clock::now() + parts_.limits.check_interval()),
      next_ping_(Clock::now() + kPingInterval / 4) {
  // The kernel tells of a lifted mask before the guest can read past it, so nothing that it read gets out
  // here.
  parts_.link.set_gate([this] {
    if (!check_view()) throw Error("the host's files changed");
  });
  publish_status(parts_.bundle, processes_);
}

void Execution::set_tap(std::function<void(std::string_view)> tap) {
  tap_ = std::move(tap);
  parts_.link.set_tap([this](uint32_t stream, std::string_view bytes) {
    if (stream < wire::guests_connection(0)) tap_(bytes);
  });
}

Execution::Id Execution::start(Command command) {
  refuse_if_estop_set(parts_.state);
  if (ending_ || (!parts_.lasting && next_id_ != kFirst))
    throw Error("the sandbox has ended" + (ending_ ? ": " + ending_->reason : ""));
  validate_command(command, parts_.image);
  parts_.link.send(wire::Type::kStart, next_id_,
                   wire::encode(start_message(command, parts_.policy, parts_.image)));
  const size_t kept = parts_.policy.max_output;
  Running& running = running_
                         .emplace(next_id_, Running{Clock::now(), command.timeout, Capture(kept),
                                                    Capture(kept), static_cast<bool>(command.out)})
                         .first->second;
  connect_streams(parts_.link, next_id_, command, running.out, running.err);
  next_memory_check_ = std::min(next_memory_check_, running.started + parts_.limits.check_interval());
  count_is_current_ = false;
  return next_id_++;
}

void Execution::expect_answer(Running& running) const {
  // Under a CPU quota even a healthy init must wait for its turn.
  const double slowdown = std::max(1.0, 0.5 / parts_.policy.cpus) * (running.cancelled ? 2 : 1);
  if (!running.answer_due)
    running.answer_due = Clock::now() + std::chrono::duration_cast<Clock::duration>(kAnswerTime * slowdown);
}

void Execution::signal(Id id, int number) {
  if (!running_.contains(id)) return;
  Running& running = running_.at(id);
  running.signalled = true;
  if (running.wait_status || ending_) {
    running.give_up_output_at = running.give_up_output_at.value_or(Clock::now() + kOutputPatience);
  } else {
    parts_.link.send(wire::Type::kSignal, id, wire::encode(wire::Number{static_cast<uint32_t>(number)}));
    expect_answer(running);
  }
}

void Execution::resize(Id id, const wire::TerminalSize& size) {
  parts_.link.send(wire::Type::kResize, id, wire::encode(size));
}

void Execution::cancel(Id id, Ending why) {
  if (!parts_.lasting) return end(why);
  if (!running_.contains(id) || running_.at(id).cancelled || running_.at(id).wait_status) return;
  running_.at(id).cancelled = std::move(why);
  parts_.link.send(wire::Type::kCancel, id);
  expect_answer(running_.at(id));
}

void Execution::end(const Ending& why) {
  if (!ending_) ending_ = why;
  parts_.process.kill();
}

void Execution::handle(const wire::Frame& frame) {
  Running* running = running_.contains(frame.id) ? &running_.at(frame.id) : nullptr;
  if (frame.type == wire::Type::kProxy) {
    parts_.gateway.accept(frame.id);
  } else if (frame.type == wire::Type::kBackground) {
    if (tap_) tap_(frame.payload);
  } else if (frame.type == wire::Type::kPong) {
    pong_owed_ = false;
    publish_processes(wire::decode<wire::Number>(frame.payload).value);
  } else if (frame.type == wire::Type::kSignalled) {
    if (running != nullptr) running->answer_due.reset();
  } else if (frame.type == wire::Type::kExit && running != nullptr) {
    // The kernel may have killed just the command, and its status would not say why.
    check_memory();
    if (!ending_) running->wait_status = static_cast<int>(wire::decode<wire::Number>(frame.payload).value);
    if (running->signalled && WIFSIGNALED(running->wait_status.value_or(SIGKILL)))
      running->give_up_output_at = Clock::now() + kOutputPatience;
  } else {
    throw Error("the guest sent an unexpected message");
  }
}

void Execution::watch_command(Poller& poller, Id id, const Running& running) {
  const bool has_output = parts_.link.active(wire::stdout_of(id)) || parts_.link.active(wire::stderr_of(id));
  if (running.give_up_output_at && has_output) {
    poller.at(*running.give_up_output_at, [this, id] {
      parts_.link.drop(wire::stdout_of(id));
      parts_.link.drop(wire::stderr_of(id));
    });
  }
  if (ending_) return;
  if (running.answer_due) {
    poller.at(*running.answer_due, [this, id] {
      if (running_.contains(id) && running_.at(id).answer_due)
        kill("the sandbox's init stopped answering, so the sandbox was ended");
    });
  }
  // Once the command has ended, a slow reader of its output may take its time.
  if (const auto timeout = running.timeout;
      timeout && !running.cancelled && !(running.wait_status && running.streaming)) {
    poller.at(running.started + *timeout, [this, id, timeout] {
      cancel(id, {Outcome::kTimedOut, fmt::format("the command was ended at its time limit of {} s",
                                                  static_cast<double>(timeout->count()) / 1000)});
    });
  }
}

void Execution::watch(Poller& poller) {
  for (const auto& [id, running] : running_) watch_command(poller, id, running);
  if (!ending_) {
    parts_.gateway.watch(poller);
    poller.on_readable(parts_.view.fd(), [this] { check_view(); });
    parts_.view.quarantine_new_paths(false);
    poller.at(next_memory_check_, [this] { check_memory(); });
    poller.at(next_ping_, [this] { ping(); });
    if (parts_.link.backlog() > 0) sleep_.set(parts_.process.pid(), false);
  }
  parts_.link.watch(poller);
  // Last, so that it follows this round's reading. After a kill, what the guest had sent is still read.
  if (!dead_) poller.on_round_end([this] { notice_death(); });
}

void Execution::notice_death() {
  if (parts_.link.connected()) return;
  parts_.process.end();
  check_memory();
  const std::string& fault = parts_.link.fault();
  kill(is_estop_set(parts_.state)         ? std::string(kStopped)
       : was_asked_to_stop(parts_.bundle) ? "the sandbox was stopped"
       : fault.empty()                    ? "the sandbox died: its init or runsc was killed"
                                          : fault);
  dead_ = true;
  for (auto& [id, running] : running_) {
    if (running.signalled) running.give_up_output_at = Clock::now() + kOutputPatience;
  }
}

void Execution::check_memory() {
  // An idle session has nothing that could allocate.
  next_memory_check_ = Clock::now() + (is_idle() ? kPingInterval : parts_.limits.check_interval());
  if (!parts_.limits.out_of_memory()) return;
  end({Outcome::kOutOfMemory,
       fmt::format("the sandbox ran out of memory: the limit is {}, files in /tmp included (--memory)",
                   format_size(parts_.policy.memory))});
}

bool Execution::check_view() {
  const auto breach = parts_.view.breach();
  if (breach) kill(*breach + ", so the sandbox was ended. Run the command again");
  return !breach;
}

void Execution::ping() {
  next_ping_ = Clock::now() + kPingInterval;
  // In case the emergency stop could not read this sandbox's record.
  if (is_estop_set(parts_.state)) return kill(std::string(kStopped));
  if (pong_owed_) return publish_processes(std::nullopt);
  if (is_idle() && parts_.link.stream_count() == 0) return sleep_.set(parts_.process.pid(), true);
  pong_owed_ = true;
  count_is_current_ = running_.empty();
  parts_.link.send(wire::Type::kPing, 0);
}

bool Execution::is_idle() const {
  return count_is_current_ && !pong_owed_ && running_.empty() && processes_ == 1U;
}

void Execution::publish_processes(std::optional<uint32_t> count) {
  if (std::exchange(processes_, count) != count) publish_status(parts_.bundle, count);
}

std::optional<Result> Execution::take_result(Id id) {
  const Running& running = running_.at(id);
  const bool ended = dead_ || (running.wait_status && !(running.cancelled && running.answer_due));
  if (!ended || parts_.link.active(wire::stdout_of(id)) || parts_.link.active(wire::stderr_of(id)))
    return std::nullopt;
  Result result{.out = running.out.finish(),
                .err = running.err.finish(),
                .image = parts_.image.name,
                .containment = parts_.containment};
  result.duration = std::chrono::duration_cast<milliseconds>(Clock::now() - running.started);
  result.interrupted = running.give_up_output_at.has_value();
  // A breach counts even after the exit, since it may have cut the output short.
  const bool cut_short = ending_ && !parts_.link.fault().empty();
  if (const std::optional<Ending> why = running.wait_status && !cut_short ? running.cancelled : ending_) {
    result.outcome = why->outcome;
    result.exit_code = why->outcome == Outcome::kTimedOut ? kExitTimedOut : kExitKilled;
    result.notes.push_back(why->reason);
  } else {
    result.exit_code = exit_code_of(running.wait_status.value_or(0));
    result.outcome = WIFSIGNALED(running.wait_status.value_or(0)) ? Outcome::kSignaled : Outcome::kExited;
  }
  parts_.link.drop(wire::stdin_of(id));
  running_.erase(id);
  if (parts_.lasting) {
    if (!pong_owed_) ping();
  } else {
    // The guest has ended the command's processes. This makes sure, without making the caller wait.
    parts_.process.kill();
    parts_.gateway.unpublish();
  }
  add_news(result);
  return result;
}

void Execution::add_news(Result& result) {
  parts_.view.quarantine_new_paths(true);
  for (std::string& note : parts_.view.take_notes()) result.notes.push_back(std::move(note));
  result.traffic = parts_.gateway.take_traffic();
  for (const auto& [host, flags] : result.traffic.refused)
    result.notes.push_back(fmt::format("the connection to {} was refused. To allow it: {}", host, flags));
}

Result Execution::run(Command command, const Watcher& watcher) {
  for (const Id id = start(std::move(command));;) {
    Poller poller;
    if (watcher) watcher(poller);
    watch(poller);
    poller.wait();
    if (auto result = take_result(id)) return std::move(*result);
  }
}

}  // namespace ironctl
