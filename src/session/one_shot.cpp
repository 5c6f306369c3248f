#include "session/one_shot.hpp"

#include "base/text.hpp"
#include "state/estop.hpp"

namespace ironctl {

OneShot::~OneShot() {
  session_.reset();
  if (copy_) std::ignore = copy_->remove_or_keep();
}

void OneShot::prepare(const Image& image, const Watcher& watcher) {
  refuse_if_estop_set(factory_.locations().state);
  HostPath copy;
  if (factory_.policy().is_copy_mode()) {
    copy_lock_ = copy_.emplace(factory_.locations().state, "changes-" + random_hex(4)).try_lock();
    SessionRecord record = SessionRecord::for_policy(factory_.policy(), image.name);
    record.transient = true;
    record.ended = kEndedOnRequest;
    copy = copy_->set_up(record, factory_.policy(), factory_.locations());
  }
  session_ = open_fresh_session(factory_, pool_, image, watcher, copy,
                                [this](Result& result) { keep_changes(result); });
}

Result OneShot::run(Command command, const Watcher& watcher) {
  command_ = session_->start(std::move(command));
  try {
    while (true) {
      Poller poller;
      if (watcher) watcher(poller);
      session_->watch(poller);
      poller.wait();
      if (auto result = session_->take_result(command_)) return std::move(*result);
    }
  } catch (const std::exception& error) {
    // The audit line gets the cause.
    session_->sandbox().close({.reason = error.what()});
    throw;
  }
}

void OneShot::keep_changes(Result& result) {
  if (!copy_) return;
  if (std::string note = copy_->remove_or_keep(); !note.empty()) {
    result.notes.push_back(std::move(note));
    result.session = copy_->name();
  }
  copy_.reset();
  copy_lock_.reset();
}

}  // namespace ironctl
