#include "session/one_shot.hpp"

#include "base/text.hpp"
#include "session/audit.hpp"
#include "state/estop.hpp"

namespace ironctl {

namespace {

// Most commands are over by then, and have had the CPU to themselves.
constexpr std::chrono::milliseconds kRefillDelay{100};

}  // namespace

Watcher OneShot::refilling(const Watcher& watcher) {
  return [this, &watcher, due = Clock::now() + kRefillDelay](Poller& poller) {
    if (watcher) watcher(poller);
    if (refill_owed_) poller.at(due, [this] { refill_owed_ = false, pool_->refill(); });
  };
}

OneShot::~OneShot() {
  if (pool_ != nullptr && sandbox_) pool_->discard(std::move(sandbox_));
  if (refill_owed_) pool_->refill();
  if (session_) std::ignore = session_->remove_or_keep();
}

bool OneShot::prepare(const Image& image, const Watcher& watcher) {
  refuse_if_estop_set(factory_.locations().state);
  std::string copy;
  if (factory_.policy().is_copy_mode()) {
    session_lock_ = session_.emplace(factory_.locations().state, "changes-" + random_hex(4)).try_lock();
    SessionRecord record = SessionRecord::for_policy(factory_.policy(), image.name);
    record.transient = true;
    record.ended = "stopped";
    copy = session_->set_up(record, factory_.policy(), factory_.locations());
  }
  refill_owed_ = pool_ != nullptr;
  return make_ready(
      sandbox_,
      [&] {
        return pool_ != nullptr && copy.empty() ? pool_->take(image) : factory_.boot(image, {.copy = copy});
      },
      refilling(watcher));
}

Result OneShot::run(Command command, const Watcher& watcher) {
  Execution& execution = sandbox_->execution();
  AuditEntry entry(factory_, *sandbox_, "", command);
  Result result = execution.run(std::move(command), refilling(watcher));
  if (session_) {
    if (std::string note = session_->remove_or_keep(); !note.empty()) {
      result.notes.push_back(std::move(note));
      result.session = session_->name();
    }
    session_.reset();
    session_lock_.reset();
  }
  entry.finish(result);
  return result;
}

}  // namespace ironctl
