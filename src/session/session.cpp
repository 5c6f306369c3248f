#include "session/session.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "state/estop.hpp"
#include "state/rotating_log.hpp"

namespace ironctl {
namespace {

constexpr size_t kOutputKept = 128 * kKiB;
constexpr std::chrono::milliseconds kSaveInterval{200};
// How long a caller who wants an end still waits for the checkpoint after a command.
constexpr std::chrono::milliseconds kReportTime{300};

constexpr std::string_view kOverlapNote =
    "another sandbox ran a command in this workspace at the same time. File locks do not hold between "
    "sandboxes, so a database or a build directory that both used may be damaged. Calls run in one sandbox "
    "if they have --shared (for ironctl-sh, IRONCTL_SHARED=1) and the same workspace and policy";

template <typename T>
bool is_ready(const std::future<T>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

Session::Session(std::unique_ptr<Sandbox> sandbox, Options options)
    : sandbox_(std::move(sandbox)), options_(std::move(options)) {
  if (options_.name.empty()) options_.name = sandbox_->container().name();
  if (options_.output_log.empty()) return;
  sandbox_->set_tap([this](std::string_view bytes) {
    if (unsaved_output_.append(bytes).size() > 2 * kOutputKept)
      unsaved_output_.erase(0, unsaved_output_.size() - kOutputKept);
  });
}

Session::~Session() {
  try {
    if (sandbox_->plan().is_lasting() || !unfinished_.empty()) close();
    if (options_.pool != nullptr) options_.pool->discard(std::move(sandbox_));
  } catch (const std::exception& error) {
    log(LogLevel::kError, options_.name + " was not closed in good order", error);
  }
}

std::vector<std::string> Session::close() {
  Result last = sandbox_->close_and_wait({.reason = "ironctl gave the command up"});
  for (auto& [id, command] : std::exchange(unfinished_, {})) {
    if (command.phase == Phase::kWaiting) options_.recorder->withdraw(id);
    if (command.phase == Phase::kRunning && options_.recorder) options_.recorder->end(id);
    if (command.entry) command.entry->finish(command.result ? *command.result : last);
  }
  for (const std::string& note : last.notes) unsaved_output_ += "ironctl: " + note + "\n";
  save_output();
  return last.notes;
}

Session::Id Session::start(Command command) {
  validate_command(command, sandbox_->plan().image);
  Unfinished started{.command = std::move(command)};
  const Id id = next_id_++;
  if (options_.recorder) {
    const Command& asked = started.command;
    started.checkpoint =
        options_.recorder->begin(id, asked.argv.empty() ? asked.script : join(asked.argv, " "));
  } else {
    spawn(started);
  }
  unfinished_.emplace(id, std::move(started));
  return id;
}

void Session::spawn(Unfinished& command) {
  refuse_if_estop_set(options_.state);
  if (!sandbox_->verify())
    throw Error("the command did not run: " + sandbox_->ending().value_or(Ending()).reason);
  const Policy& policy = sandbox_->plan().policy;
  if (policy.has_live_workspace() && !workspace_use_)
    workspace_use_.emplace(options_.state, policy.workspace);
  if (workspace_use_) command.others = workspace_use_->observe();
  command.entry = std::make_unique<AuditEntry>(options_.state, *sandbox_, options_.name, command.command);
  command.in_sandbox = sandbox_->spawn(std::move(command.command));
  command.phase = Phase::kRunning;
  command.next_checkpoint = Clock::now() + policy.checkpoint_interval;
}

void Session::advance_waiting(Id id, Unfinished& command) {
  if (command.result) {
    options_.recorder->withdraw(id);
    command.phase = Phase::kEnded;
    return;
  }
  if (!is_ready(command.checkpoint) && !sandbox_->ending()) return;
  try {
    command.checkpoint = {};
    spawn(command);
  } catch (const Error& error) {
    options_.recorder->withdraw(id);
    unfinished_.erase(id);
    release_workspace();
    throw NotRun(error.what(), error.code());
  }
}

void Session::advance_running(Id id, Unfinished& command) {
  command.result = sandbox_->take_result(command.in_sandbox);
  if (!command.result) {
    if (command.checkpoint.valid() && is_ready(command.checkpoint)) {
      command.checkpoint = {};
      command.next_checkpoint = Clock::now() + sandbox_->plan().policy.checkpoint_interval;
    } else if (options_.recorder && !command.checkpoint.valid() && Clock::now() >= command.next_checkpoint) {
      command.checkpoint = options_.recorder->take_interim(id);
    }
    return;
  }
  command.phase = Phase::kEnded;
  if (workspace_use_ && workspace_use_->overlapped_since(command.others))
    command.result->notes.emplace_back(kOverlapNote);
  release_workspace();
  if (options_.recorder) command.report = options_.recorder->end(id);
  if (stopped_) hurry(command);
}

void Session::release_workspace() {
  if (std::ranges::none_of(unfinished_,
                           [](const auto& other) { return other.second.phase == Phase::kRunning; }))
    workspace_use_.reset();
}

bool Session::add_report(Unfinished& command, Result& result) {
  if (!command.report.valid()) return true;
  if (is_ready(command.report)) {
    const Recorder::Report report = command.report.get();
    result.changes = WorkspaceChanges::bounded(report.checkpoint, report.changes);
    result.notes.insert(result.notes.end(), report.notes.begin(), report.notes.end());
    return true;
  }
  if (!command.report_due || Clock::now() < *command.report_due) return false;
  result.notes.emplace_back(
      "there was no time to see what the command changed. `ironctl checkpoints` shows that");
  return true;
}

std::optional<Result> Session::take_result(Id id) {
  Unfinished& command = unfinished_.at(id);
  if (command.phase == Phase::kWaiting) advance_waiting(id, command);
  if (command.phase == Phase::kRunning) advance_running(id, command);
  if (!command.result || !add_report(command, *command.result)) return std::nullopt;
  Result result = std::move(*command.result);
  const std::unique_ptr<AuditEntry> entry = std::move(command.entry);
  unfinished_.erase(id);
  // Before the caller hears of the end, so that its next call finds the same cache free.
  if (!sandbox_->plan().is_lasting()) options_.package_cache = {};
  if (options_.amend_result) options_.amend_result(result);
  if (entry) entry->finish(result);
  save_output();
  return result;
}

void Session::withdraw(Unfinished& command, int exit_code, Outcome outcome, const std::string& reason) const {
  if (command.result) return;
  command.result = {.exit_code = exit_code,
                    .outcome = outcome,
                    .image = sandbox_->plan().image.name,
                    .interrupted = true,
                    .notes = {"the command did not run, as its checkpoint was still being taken: " + reason}};
  command.command = {};
}

void Session::hurry(Unfinished& command) {
  if (!command.report_due) command.report_due = Clock::now() + kReportTime;
}

void Session::signal(Id id, int number) {
  Unfinished& command = unfinished_.at(id);
  if (command.phase == Phase::kWaiting)
    withdraw(command, 128 + number, Outcome::kSignaled, "it got a signal");
  if (command.phase == Phase::kRunning) sandbox_->signal(command.in_sandbox, number);
  if (command.phase == Phase::kEnded) hurry(command);
}

void Session::resize(Id id, const wire::TerminalSize& size) {
  Unfinished& command = unfinished_.at(id);
  if (command.phase == Phase::kWaiting && command.command.terminal.rows != 0) command.command.terminal = size;
  if (command.phase == Phase::kRunning) sandbox_->resize(command.in_sandbox, size);
}

void Session::cancel(Id id, const Ending& why) {
  Unfinished& command = unfinished_.at(id);
  if (command.phase == Phase::kWaiting) withdraw(command, kExitKilled, Outcome::kKilled, why.reason);
  if (command.phase == Phase::kRunning) sandbox_->cancel(command.in_sandbox, why);
  if (command.phase == Phase::kEnded) hurry(command);
}

void Session::stop(const Ending& why) {
  stopped_ = true;
  sandbox_->close(why);
  for (auto& [id, command] : unfinished_) {
    if (command.phase == Phase::kEnded) hurry(command);
  }
}

void Session::watch(Poller& poller) {
  if (!unsaved_output_.empty()) poller.at(next_save_, [this] { save_output(); });
  sandbox_->watch(poller);
  if (!options_.recorder) return;
  poller.on_readable(options_.recorder->progress().fd(), [this] { options_.recorder->progress().clear(); });
  for (const auto& [id, command] : unfinished_) {
    if (command.phase == Phase::kWaiting && (command.result || sandbox_->ending()))
      poller.wake_at(Clock::now());
    if (command.phase == Phase::kRunning && !command.checkpoint.valid())
      poller.wake_at(command.next_checkpoint);
    if (command.phase == Phase::kEnded && command.report_due) poller.wake_at(*command.report_due);
  }
}

void Session::save_output() {
  if (unsaved_output_.empty() || options_.output_log.empty()) return;
  next_save_ = Clock::now() + kSaveInterval;
  try {
    append_to_log(options_.output_log, std::exchange(unsaved_output_, {}), 2 * kOutputKept);
  } catch (const Error& error) {
    // A full disk costs the recent output, and not the session.
    log(LogLevel::kInfo, "recent output was not kept", error);
  }
}

std::unique_ptr<Recorder> recorder_for(const SandboxFactory& factory, const HostPath& copy) {
  const Policy& policy = factory.policy();
  if (!policy.takes_checkpoints()) return nullptr;
  return std::make_unique<Recorder>(Recorder::Options{factory.locations(), policy.workspace, copy,
                                                      policy.checkpoints, policy.source_files});
}

std::unique_ptr<Session> open_fresh_session(SandboxFactory& factory, Pool* pool, const Image& image,
                                            const Watcher& watcher, const HostPath& copy,
                                            std::function<void(Result&)> amend_result) {
  PackageCache cache = PackageCache::acquire(factory.policy(), factory.locations(), false);
  auto sandbox = boot_sandbox(
      [&] {
        return pool != nullptr && copy.empty()
                   ? pool->take(image, cache.path())
                   : factory.boot(image, {.copy = copy, .package_cache = cache.path()});
      },
      watcher);
  return std::make_unique<Session>(std::move(sandbox),
                                   Session::Options{.state = factory.locations().state,
                                                    .package_cache = std::move(cache),
                                                    .pool = pool,
                                                    .amend_result = std::move(amend_result),
                                                    .recorder = recorder_for(factory, copy)});
}

}  // namespace ironctl
