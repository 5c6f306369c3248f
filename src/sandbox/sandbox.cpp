#include "sandbox/sandbox.hpp"

#include <fmt/core.h>

#include "base/log.hpp"
#include "sandbox/containment.hpp"

namespace ironctl {
namespace {

constexpr std::chrono::milliseconds kAnswerTime{1500};
constexpr std::chrono::milliseconds kHealthInterval{2000};
constexpr size_t kMostNotes = 50;

// Under a CPU quota even a healthy init must wait for its turn.
Clock::duration answer_time(const Policy& policy) {
  return std::chrono::duration_cast<Clock::duration>(kAnswerTime * std::max(1.0, 0.5 / policy.cpus));
}

std::string explain_failed_check(const SandboxPlan& plan, const wire::Report& report) {
  try {
    std::ignore = check_containment(plan, report, "");
  } catch (const ContainmentError& error) {
    return error.what();
  }
  return "the sandbox is not contained as it was at its start, so the command did not run";
}

}  // namespace

Sandbox::Sandbox(Parts parts)
    : plan_(std::move(parts.plan)),
      link_(std::move(parts.link)),
      container_(std::move(parts.container)),
      containment_(std::move(parts.containment)),
      now_(std::move(parts.now)),
      gateway_(plan_->policy, *link_),
      next_memory_check_(now_() + container_->memory_check_interval()),
      next_health_check_(now_() + kHealthInterval / 4) {
  gateway_.publish();
  link_->set_handler([this](const wire::Frame& frame) { handle(frame); });
  // The kernel reports a lost mask before the guest can read past it, so nothing that it read gets out here.
  link_->set_gate([this] {
    if (!check_files()) throw Error("the host's files changed");
  });
  container_->publish_process_count(process_count_);
}

void Sandbox::set_tap(std::function<void(std::string_view)> tap) {
  tap_ = std::move(tap);
  link_->set_tap([this](uint32_t stream, std::string_view bytes) {
    if (stream < wire::guests_connection(0)) tap_(bytes);
  });
}

bool Sandbox::verify() {
  if (!is_alive() || !check_files()) return false;
  check_memory();
  if (const auto reason = container_->reason_to_end()) close({.reason = *reason});
  // No command was there to make it, so it is the user's and stays. Only a new sandbox can mount over it.
  if (const auto path =
          plan_->is_lasting() && is_idle() ? container_->find_new_protected_path() : std::nullopt)
    close({.reason =
               fmt::format("the protected path {} changed on the host, so the sandbox was ended", *path)});
  return is_alive();
}

Sandbox::Id Sandbox::spawn(Command command) {
  if (ending_) throw Error("the sandbox has ended: " + ending_->reason);
  if (!plan_->is_lasting() && next_id_ > 1) throw Error("this sandbox runs only one command");
  validate_command(command, plan_->image);
  if (const auto git = container_->take_new_git_files())
    link_->send(wire::Type::kGitFiles, 0, wire::encode(*git));
  const Id id = next_id_;
  link_->send(wire::Type::kStart, id, wire::encode(start_message(command, *plan_)));
  ++next_id_;
  count_is_current_ = false;
  next_memory_check_ = std::min(next_memory_check_, now_() + container_->memory_check_interval());
  try {
    const Process process({command.timeout, answer_time(plan_->policy), static_cast<bool>(command.out)},
                          now_());
    const size_t kept = plan_->policy.max_output;
    Running& running = running_.emplace(id, Running{process, Capture(kept), Capture(kept)}).first->second;
    connect_streams(*link_, id, command, running.out, running.err);
  } catch (const std::exception& error) {
    // The request cannot be taken back, and nobody would be watching the command.
    close({.reason = error.what()});
    throw;
  }
  return id;
}

void Sandbox::signal(Id id, int number) {
  if (running_.contains(id) && running_.at(id).process.on_signal(now_()))
    link_->send(wire::Type::kSignal, id, wire::encode(wire::Number{static_cast<uint32_t>(number)}));
}

void Sandbox::resize(Id id, const wire::TerminalSize& size) {
  link_->send(wire::Type::kResize, id, wire::encode(size));
}

void Sandbox::cancel(Id id, const Ending& why) {
  if (!plan_->is_lasting()) return close(why);
  if (running_.contains(id) && running_.at(id).process.on_cancel(why, now_()))
    link_->send(wire::Type::kCancel, id);
}

void Sandbox::pause() {
  if (state_ != State::kRunning) return;
  container_->set_paused(true);
  state_ = State::kPaused;
}

void Sandbox::resume() {
  if (state_ != State::kPaused) return;
  container_->set_paused(false);
  state_ = State::kRunning;
}

void Sandbox::close(const Ending& why) {
  if (!is_alive()) return;
  state_ = State::kEnding;
  container_->kill();
  gateway_.unpublish();
  ending_ = why;
  for (auto& [id, running] : running_) running.process.on_sandbox_end(why, false, now_());
  log(LogLevel::kInfo, fmt::format("{}: ending: {}", container_->name(), why.reason));
}

Result Sandbox::close_and_wait(const Ending& why) {
  close(why);
  container_->kill_and_wait();
  state_ = State::kEnded;
  Result result{.exit_code = kExitKilled, .outcome = Outcome::kKilled};
  if (!running_.empty()) result.notes.push_back(ending_.value_or(why).reason);
  add_notes(result);
  return result;
}

void Sandbox::handle(const wire::Frame& frame) {
  Process* process = running_.contains(frame.id) ? &running_.at(frame.id).process : nullptr;
  switch (frame.type) {
    case wire::Type::kProxy:
      return gateway_.accept(frame.id);
    case wire::Type::kBackground:
      if (tap_) tap_(frame.payload);
      return;
    case wire::Type::kPong:
      // While it does not count as idle yet: its last process may have made something just before it ended.
      quarantine_new_paths(false);
      ping_unanswered_ = false;
      return set_process_count(wire::decode<wire::Number>(frame.payload).value);
    case wire::Type::kSignalled:
      if (process != nullptr) process->on_signal_delivered();
      return;
    case wire::Type::kCancelled:
      if (process != nullptr) process->on_cancelled();
      return;
    case wire::Type::kCheckFailed:
      return close({.reason = explain_failed_check(*plan_, wire::decode<wire::Report>(frame.payload))});
    case wire::Type::kExit:
      if (process == nullptr) break;
      // The kernel may have killed just the command, and its status would not say why.
      check_memory();
      return process->on_exit(static_cast<int>(wire::decode<wire::Number>(frame.payload).value), now_());
    default:
      break;
  }
  throw Error("the guest sent an unexpected message");
}

void Sandbox::watch(Poller& poller) {
  for (const auto& [id, running] : running_) {
    if (const auto alarm = running.process.next_alarm()) poller.wake_at(alarm->first);
  }
  if (is_alive()) {
    gateway_.watch(poller);
    poller.on_readable(container_->file_events_fd(), [this] { check_files(); });
    poller.wake_at(std::min(next_memory_check_, next_health_check_));
    quarantine_new_paths(false);
    if (link_->backlog() > 0) resume();
  }
  link_->watch(poller);
  poller.on_round_end([this] { advance(); });
}

void Sandbox::advance() {
  if (state_ != State::kEnded && !link_->connected()) finish_ending();
  if (is_alive() && now_() >= next_memory_check_) check_memory();
  if (is_alive() && now_() >= next_health_check_) check_health();
  for (auto& [id, running] : running_) advance(id, running.process);
}

void Sandbox::advance(Id id, Process& process) {
  if (const auto alarm = process.next_alarm(); alarm && alarm->first <= now_()) {
    switch (alarm->second) {
      case Process::Alarm::kTimeLimit:
        cancel(id, process.time_limit_ending());
        break;
      case Process::Alarm::kNoAnswer:
        close({.reason = "the sandbox's init stopped answering, so the sandbox was ended"});
        break;
      case Process::Alarm::kStalledOutput:
        link_->drop(wire::stdout_of(id));
        link_->drop(wire::stderr_of(id));
        // Or it would stay due while the sandbox is still ending.
        process.on_output_end();
        break;
    }
  }
  // While the sandbox is ending, the link may yet be cut, and that changes the outcome.
  if (state_ != State::kEnding && !link_->active(wire::stdout_of(id)) && !link_->active(wire::stderr_of(id)))
    process.on_output_end();
}

void Sandbox::finish_ending() {
  container_->kill_and_wait();
  check_memory();
  const std::string& fault = link_->fault();
  const std::string cause = container_->reason_to_end().value_or(std::string(kSandboxDied));
  const Ending why =
      ending_.value_or(Ending{.reason = cause == kSandboxDied && !fault.empty() ? fault : cause});
  close(why);
  state_ = State::kEnded;
  for (auto& [id, running] : running_) running.process.on_sandbox_end(why, !fault.empty(), now_());
}

void Sandbox::check_memory() {
  // An idle sandbox has nothing that could allocate.
  next_memory_check_ = now_() + (is_idle() ? kHealthInterval : container_->memory_check_interval());
  if (!is_alive() || !container_->out_of_memory()) return;
  close({Outcome::kOutOfMemory,
         fmt::format("the sandbox ran out of memory: the limit is {}, files in /tmp included (--memory)",
                     format_size(plan_->policy.memory))});
}

bool Sandbox::check_files() {
  const auto exposure = container_->check_files();
  if (exposure)
    close({.reason = *exposure + ", so the sandbox was ended", .advice = "Run the command again"});
  return !exposure;
}

void Sandbox::check_health() {
  next_health_check_ = now_() + kHealthInterval;
  // A death is left for the link to show, so that what the guest had sent is read first.
  if (const auto reason = container_->reason_to_end(); reason && *reason != kSandboxDied)
    return close({.reason = *reason});
  if (ping_unanswered_) return set_process_count(std::nullopt);
  is_idle() && link_->stream_count() == 0 ? pause() : count_processes();
}

void Sandbox::count_processes() {
  ping_unanswered_ = true;
  count_is_current_ = running_.empty();
  link_->send(wire::Type::kPing, 0);
}

bool Sandbox::is_idle() const {
  return count_is_current_ && !ping_unanswered_ && running_.empty() && process_count_ == 1U;
}

void Sandbox::set_process_count(std::optional<uint32_t> count) {
  if (std::exchange(process_count_, count) != count) container_->publish_process_count(count);
}

std::optional<Result> Sandbox::take_result(Id id) {
  const Running& running = running_.at(id);
  if (running.process.state() != Process::State::kDone) return std::nullopt;
  Result result = running.process.result(now_());
  result.out = running.out.finish();
  result.err = running.err.finish();
  result.image = plan_->image.name;
  result.containment = containment_;
  link_->drop(wire::stdin_of(id));
  running_.erase(id);

  if (!plan_->is_lasting()) {
    // The guest has ended the command's processes. This makes sure, without making the caller wait.
    close({.reason = "its command has ended"});
  } else if (is_alive() && !ping_unanswered_) {
    next_health_check_ = now_() + kHealthInterval;
    count_processes();
  }
  add_notes(result);
  return result;
}

void Sandbox::quarantine_new_paths(bool thorough) {
  // What appears while no command has a process is the user's own.
  if (is_idle()) return;
  for (std::string& note : container_->quarantine_new_paths(thorough)) {
    // It may be long before a result can carry it.
    log(LogLevel::kWarning, container_->name() + ": " + note);
    if (notes_.size() < kMostNotes) notes_.push_back(std::move(note));
  }
}

void Sandbox::add_notes(Result& result) {
  quarantine_new_paths(true);
  for (std::string& note : std::exchange(notes_, {})) result.notes.push_back(std::move(note));
  result.traffic = gateway_.take_traffic();
  for (const auto& [host, flags] : result.traffic.refused)
    result.notes.push_back(fmt::format("the connection to {} was refused. To allow it: {}", host, flags));
}

}  // namespace ironctl
