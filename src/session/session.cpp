#include "session/session.hpp"

#include "base/log.hpp"
#include "state/estop.hpp"
#include "state/rotating_log.hpp"

namespace ironctl {
namespace {

constexpr size_t kOutputKept = 128 * kKiB;
constexpr std::chrono::milliseconds kSaveInterval{200};

constexpr std::string_view kOverlapNote =
    "another sandbox ran a command in this workspace at the same time. File locks do not hold between "
    "sandboxes, so a database or a build directory that both used may be damaged. Calls run in one sandbox "
    "if they have --shared (for ironctl-sh, IRONCTL_SHARED=1) and the same workspace and policy";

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
  for (const auto& [id, command] : std::exchange(unfinished_, {})) command.entry->finish(last);
  for (const std::string& note : last.notes) unsaved_output_ += "ironctl: " + note + "\n";
  save_output();
  return last.notes;
}

Session::Id Session::start(Command command) {
  refuse_if_estop_set(options_.state);
  validate_command(command, sandbox_->plan().image);
  if (!sandbox_->verify())
    throw Error("the command did not run: " + sandbox_->ending().value_or(Ending()).reason);
  const Policy& policy = sandbox_->plan().policy;
  if (policy.has_live_workspace() && (!workspace_use_ || unfinished_.empty()))
    workspace_use_.emplace(options_.state, policy.workspace);
  Unfinished started{.others = workspace_use_ ? workspace_use_->observe() : WorkspaceUse::Observation()};
  started.entry = std::make_unique<AuditEntry>(options_.state, *sandbox_, options_.name, command);
  const Id id = sandbox_->spawn(std::move(command));
  unfinished_.emplace(id, std::move(started));
  return id;
}

std::optional<Result> Session::take_result(Id id) {
  std::optional<Result> result = sandbox_->take_result(id);
  if (!result) return std::nullopt;
  const Unfinished command = std::move(unfinished_.extract(id).mapped());
  if (workspace_use_ && workspace_use_->overlapped_since(command.others))
    result->notes.emplace_back(kOverlapNote);
  // Before the caller hears of the end, so that its next call finds the same cache free.
  if (!sandbox_->plan().is_lasting()) options_.package_cache = {};
  if (unfinished_.empty()) workspace_use_.reset();
  if (options_.amend_result) options_.amend_result(*result);
  command.entry->finish(*result);
  save_output();
  return result;
}

void Session::watch(Poller& poller) {
  if (!unsaved_output_.empty()) poller.at(next_save_, [this] { save_output(); });
  sandbox_->watch(poller);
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
                                                    .amend_result = std::move(amend_result)});
}

}  // namespace ironctl
