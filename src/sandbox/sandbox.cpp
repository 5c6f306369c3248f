#include "sandbox/sandbox.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/log.hpp"
#include "base/text.hpp"
#include "sandbox/advice.hpp"
#include "sandbox/containment.hpp"
#include "sandbox/environment.hpp"

namespace ironctl {
namespace {

constexpr std::chrono::milliseconds kAnswerTime{1500};
constexpr std::chrono::milliseconds kHealthInterval{2000};
constexpr std::chrono::seconds kNetworkDrainTime{3};
constexpr size_t kMostNotes = 50;
// A secret is uncovered for milliseconds, and a busy machine gets a wide margin.
constexpr uint32_t kExposureMs = 3000;

constexpr size_t kLongestComplaint = 1000;

using Occasion = FileCheck::Occasion;

// The first few lines in which a program reports an error that the sandbox can cause.
std::vector<std::string_view> find_complaints(std::string_view output) {
  constexpr size_t kMostOfEach = 4;
  std::vector<std::string_view> lines;
  for (const std::string_view phrase :
       {"ead-only file system", "esource busy", "ermission denied", " not found", "o such file or directory",
        "not a git repository", "PTRACE_"}) {
    std::string_view rest = output;
    for (size_t count = 0; count < kMostOfEach; ++count) {
      const void* found = ::memmem(rest.data(), rest.size(), phrase.data(), phrase.size());
      if (found == nullptr) break;
      const size_t at = static_cast<const char*>(found) - rest.data();
      const size_t start = std::max(rest.rfind('\n', at) + 1, at - std::min(at, kLongestComplaint));
      const size_t end = std::min({rest.find('\n', at), at + kLongestComplaint, rest.size()});
      lines.push_back(rest.substr(start, end - start));
      rest.remove_prefix(end);
    }
  }
  return lines;
}

bool is_covers_complaint(std::string_view line) {
  return contains(line, "ead-only file system") || contains(line, "esource busy") ||
         contains(line, "ermission denied");
}

void add_once(std::vector<std::string>& notes, const std::string& note) {
  if (notes.size() < kMostNotes && std::ranges::find(notes, note) == notes.end()) notes.push_back(note);
}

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
      gateway_(std::move(parts.gateway)),
      container_(std::move(parts.container)),
      containment_(std::move(parts.containment)),
      now_(std::move(parts.now)),
      next_memory_check_(now_() + container_->memory_check_interval()),
      next_health_check_(now_() + kHealthInterval / 4) {
  gateway_->publish();
  link_->set_handler([this](const wire::Frame& frame) { handle(frame); });
  // The kernel reports a lost mask before the guest can read past it, so nothing that it read gets out here.
  link_->set_gate([this] {
    if (!on_file_events()) throw Error("the host's files changed");
  });
  link_->set_tap([this](uint32_t stream, std::string_view bytes) { on_output(stream, bytes); });
  container_->publish_process_count(process_count_);
}

void Sandbox::set_tap(std::function<void(std::string_view)> tap) {
  tap_ = std::move(tap);
}

std::optional<std::string> Sandbox::explain(std::string_view complaint, Running& running) const {
  if (is_covers_complaint(complaint)) return container_->explain(complaint);
  // Each costs a look at the host's files.
  constexpr size_t kMostLookups = 200;
  if (++running.lookups > kMostLookups) return std::nullopt;
  try {
    return advice_on_complaint(*plan_, running.caller, complaint);
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a complaint goes unexplained", error);
    return std::nullopt;
  }
}

void Sandbox::on_output(uint32_t stream, std::string_view bytes) {
  if (wire::is_connection(stream)) return;
  const auto running = running_.find(wire::command_of(stream));
  if (running != running_.end() && running->second.prints_files && stream == wire::stdout_of(running->first))
    return;
  if (tap_) tap_(bytes);
  if ((!plan_->has_covers && plan_->policy.workspace.empty()) || running == running_.end()) return;
  std::string& unfinished = running->second.unfinished_lines.at(stream % 2);
  const size_t first_end = std::min(bytes.find('\n'), bytes.size());
  const size_t rest = bytes.rfind('\n') + 1;
  unfinished.append(bytes.substr(0, std::min(first_end, kLongestComplaint)));
  for (const std::string_view text : {std::string_view(unfinished), bytes.substr(first_end)}) {
    for (const std::string_view complaint : find_complaints(text)) {
      if (const auto note = explain(complaint, running->second)) add_once(running->second.notes, *note);
    }
  }
  if (rest > 0 || unfinished.size() > kLongestComplaint)
    unfinished = bytes.substr(rest, rest > 0 ? kLongestComplaint : 0);
}

bool Sandbox::verify() {
  if (!is_alive()) return false;
  check_memory();
  if (const auto reason = container_->reason_to_end()) close({.reason = *reason});
  return is_alive();
}

Sandbox::Id Sandbox::spawn(Command command) {
  if (ending_) throw Error("the sandbox has ended: " + ending_->reason);
  if (!plan_->is_lasting() && next_id_ > 1) throw Error("this sandbox runs only one command");
  validate_command(command, plan_->image);
  check_files(Occasion::kCommandStart);
  if (ending_) throw Error("the sandbox has ended: " + ending_->reason);
  if (const auto git = container_->take_new_git_files())
    link_->send(wire::Type::kGitFiles, 0, wire::encode(*git));
  const std::vector<std::string> advice = advice_on_command(*plan_, command, container_->lost_git_settings());
  const Id id = next_id_;
  link_->send(wire::Type::kStart, id,
              wire::encode(start_message(command, *plan_, gateway_->prepare_for_command())));
  ++next_id_;
  count_is_current_ = false;
  next_memory_check_ = std::min(next_memory_check_, now_() + container_->memory_check_interval());
  try {
    const Process process({command.timeout, answer_time(plan_->policy), static_cast<bool>(command.out)},
                          now_());
    const size_t kept = plan_->policy.max_output;
    Running& running =
        running_.emplace(id, Running{process, Capture(kept), Capture(kept), std::exchange(notes_, {})})
            .first->second;
    running.prints_files = !command.argv.empty() && command.argv[0] == wire::kInitPath;
    running.caller = caller_for(*plan_, command.caller);
    for (const std::string& note : advice) add_once(running.notes, note);
    connect_streams(*link_, id, command, running.out, running.err);
  } catch (const std::exception& error) {
    // The request cannot be taken back, and nobody would be watching the command.
    close({.reason = error.what()});
    throw;
  }
  return id;
}

void Sandbox::signal(Id id, int number) {
  // SIGCONT asks for no end, so nothing is hurried for it.
  if (running_.contains(id) && (number == SIGCONT || running_.at(id).process.on_signal(now_())))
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
  gateway_->close();
  ending_ = why;
  for (auto& [id, running] : running_) running.process.on_sandbox_end(why, false, now_());
  log(LogLevel::kInfo, fmt::format("{}: ending: {}", container_->name(), why.reason));
}

Result Sandbox::close_and_wait(const Ending& why) {
  close(why);
  container_->kill_and_wait();
  link_->drop_all();
  state_ = State::kEnded;
  Result result{.exit_code = kExitKilled, .outcome = Outcome::kKilled};
  if (!running_.empty()) result.notes.push_back(ending_.value_or(why).reason);
  check_files(Occasion::kSandboxEnd);
  finish_result(result, running_.empty() ? std::vector<std::string>() : running_.begin()->second.notes);
  return result;
}

void Sandbox::handle(const wire::Frame& frame) {
  Process* process = running_.contains(frame.id) ? &running_.at(frame.id).process : nullptr;
  switch (frame.type) {
    case wire::Type::kArrival:
      return purges_ > 0 ? link_->refuse_connection(frame.id) : gateway_->handle(frame);
    case wire::Type::kQuestion:
    case wire::Type::kNoRedirect:
      if (purges_ == 0) gateway_->handle(frame);
      return;
    case wire::Type::kBackground:
      if (tap_ && purges_ == 0) tap_(frame.payload);
      return;
    case wire::Type::kPurged:
      if (purges_-- == 0) break;
      return;
    case wire::Type::kWatcherFound:
      container_->start_relay(std::chrono::milliseconds(wire::decode<wire::Number>(frame.payload).value));
      [[fallthrough]];
    case wire::Type::kFilesTouched:
      if (!check_files(Occasion::kReport)) throw Error("the host's files changed");
      return;
    case wire::Type::kPong:
      ping_unanswered_ = false;
      return set_process_count(wire::decode<wire::Number>(frame.payload).value);
    case wire::Type::kSignalled:
      if (process != nullptr) process->on_signal_delivered();
      return;
    case wire::Type::kStopped:
      if (process != nullptr) running_.at(frame.id).stopped = true;
      return;
    case wire::Type::kReported:
      if (process != nullptr && purges_ == 0) running_.at(frame.id).report = frame.payload;
      return;
    case wire::Type::kCancelled:
      if (process != nullptr) process->on_cancelled();
      return;
    case wire::Type::kCheckFailed:
      return close({.reason = explain_failed_check(*plan_, wire::decode<wire::Report>(frame.payload))});
    case wire::Type::kExit:
      if (purges_ > 0) return;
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
    gateway_->watch(poller);
    poller.on_readable(container_->file_events_fd(), [this] { on_file_events(); });
    if (const auto due = is_idle() ? std::nullopt : container_->next_file_check())
      poller.at(*due, [this] { check_files(Occasion::kEvent); });
    poller.wake_at(std::min(next_memory_check_, next_health_check_));
    if (link_->backlog() > 0) resume();
    if (network_drained_by_) poller.wake_at(now_() + std::chrono::milliseconds(1));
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

bool Sandbox::on_file_events() {
  if (ended_for_exposure_) return false;
  const FileEvents events = container_->read_file_events();
  // With no process there is no hurry, and the next command's check takes it all in.
  if (events == FileEvents::kNone || is_idle()) return true;
  if (is_alive()) return check_files(Occasion::kEvent);
  return events != FileEvents::kAtHiddenPath;
}

bool Sandbox::check_files(Occasion occasion) {
  if (!plan_->has_covers || files_are_final_ || (!is_alive() && occasion != Occasion::kSandboxEnd))
    return true;
  // The init's report of a process's last act may come after its count.
  const bool active = !is_idle() || occasion == Occasion::kReport;
  const auto is_running = [](const auto& entry) {
    return entry.second.process.state() < Process::State::kDraining;
  };
  files_are_final_ = occasion == Occasion::kSandboxEnd;
  try {
    resume();
    const FileNews news =
        container_->check_files({occasion, active, is_alive() && std::ranges::any_of(running_, is_running)});
    for (const std::string& note : news.notes) add_note(note, occasion == Occasion::kCommandStart);
    if (news.exposure) purge(*news.exposure);
    // The init ends every process before it reports the end of a single command.
    files_are_final_ = files_are_final_ || (occasion == Occasion::kCommandEnd && !plan_->is_lasting());
  } catch (const Error& error) {
    if (error.code() == kInitUnreachable) {
      check_memory();
      close({.reason = container_->reason_to_end().value_or(error.what())});
      return on_file_events();
    }
    if (occasion == Occasion::kCommandEnd || occasion == Occasion::kSandboxEnd) add_note(error.what());
    if (active) purge(error.what());
    if (occasion == Occasion::kCommandStart) throw;
  }
  return !ended_for_exposure_;
}

void Sandbox::purge(const std::string& cause) {
  if (!plan_->is_lasting() || !is_alive()) {
    ended_for_exposure_ = true;
    return close({.reason = cause + ", so the sandbox was ended", .advice = "Run the command again"});
  }
  const Ending why{.reason = cause +
                             ", so every process in the sandbox was ended, and the newest files in its /tmp "
                             "were removed. The sandbox itself goes on",
                   .advice = "Run the command again"};
  log(LogLevel::kWarning, fmt::format("{}: {}", container_->name(), why.reason));
  ++purges_;
  link_->drop_all();
  link_->send(wire::Type::kPurge, 0, wire::encode(wire::Number{kExposureMs}));
  link_->flush();
  if (running_.empty()) add_note(why.reason);
  for (auto& [id, running] : running_) running.process.on_sandbox_end(why, true, now_());
}

void Sandbox::check_health() {
  next_health_check_ = now_() + kHealthInterval;
  // A death is left for the link to show, so that what the guest had sent is read first.
  if (const auto reason = container_->reason_to_end(); reason && *reason != kSandboxDied)
    return close({.reason = *reason});
  if (ping_unanswered_) return set_process_count(std::nullopt);
  if (!is_idle()) check_files(Occasion::kInterval);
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

bool Sandbox::is_draining_network() {
  if (plan_->is_lasting() || !is_alive() || !gateway_->is_sending()) return false;
  if (!network_drained_by_) network_drained_by_ = now_() + kNetworkDrainTime;
  if (now_() < *network_drained_by_) return true;
  add_note(fmt::format(
      "a connection was cut, as its server had not taken all that was sent {} s after the command's end",
      kNetworkDrainTime.count()));
  return false;
}

std::optional<Result> Sandbox::take_result(Id id) {
  const Running& running = running_.at(id);
  if (running.process.state() != Process::State::kDone || is_draining_network()) return std::nullopt;
  Result result = running.process.result(now_());
  check_files(Occasion::kCommandEnd);
  if (!is_alive() && !files_are_final_ && plan_->has_covers) {
    container_->kill_and_wait();
    check_files(Occasion::kSandboxEnd);
  }
  std::vector<std::string> notes = running.notes;
  result.out = running.out.finish();
  result.err = running.err.finish();
  result.report = running.report;
  result.image = plan_->image.name;
  result.containment = gateway_->is_open() ? with_open_network(containment_) : containment_;
  link_->drop(wire::stdin_of(id));
  running_.erase(id);

  if (!plan_->is_lasting()) {
    // The guest has ended the command's processes. This makes sure, without making the caller wait.
    close({.reason = "its command has ended"});
  } else if (is_alive() && !ping_unanswered_) {
    next_health_check_ = now_() + kHealthInterval;
    count_processes();
  }
  finish_result(result, std::move(notes));
  return result;
}

void Sandbox::add_note(const std::string& note, bool to_next_result) {
  if (!to_next_result) {
    for (auto& [id, running] : running_) add_once(running.notes, note);
  }
  if (!to_next_result && !running_.empty()) return;
  // It may be long before a result can carry it.
  log(LogLevel::kWarning, container_->name() + ": " + note);
  add_once(notes_, note);
}

void Sandbox::finish_result(Result& result, std::vector<std::string> notes) {
  for (const std::string& note : std::exchange(notes_, {})) add_once(notes, note);
  result.notes.insert(result.notes.end(), notes.begin(), notes.end());
  result.traffic = gateway_->take_traffic();
  result.notes.insert(result.notes.end(), result.traffic.notes.begin(), result.traffic.notes.end());
}

}  // namespace ironctl
