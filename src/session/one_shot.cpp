#include "session/one_shot.hpp"

#include "base/text.hpp"
#include "sandbox/stop_switch.hpp"
#include "session/audit.hpp"

namespace ironctl {

bool is_copy_mode(const Policy& policy) {
  return policy.workspace_mode == WorkspaceMode::kCopy && !policy.workspace.empty();
}

OneShot::~OneShot() {
  if (pool_ != nullptr && sandbox_) pool_->discard(std::move(sandbox_));
  if (session_) std::ignore = session_->remove_or_keep();
}

bool OneShot::prepare(const Image& image, const Watcher& also) {
  refuse_if_stopped(factory_.locations().state);
  std::string copy;
  if (is_copy_mode(factory_.policy())) {
    session_lock_ = session_.emplace(factory_.locations().state, "changes-" + random_hex(4)).try_lock();
    SessionRecord record = SessionRecord::for_policy(factory_.policy(), image.name);
    record.transient = true;
    record.ended = "stopped";
    copy = session_->set_up(record, factory_.policy(), factory_.locations());
  }
  return make_ready(
      sandbox_,
      [&] {
        return pool_ != nullptr && copy.empty() ? pool_->take(image) : factory_.boot(image, {.copy = copy});
      },
      also);
}

Result OneShot::run(Command command, const Watcher& also) {
  Execution& execution = sandbox_->execution();
  AuditEntry entry(factory_, *sandbox_, "", command);
  Result result = execution.run(std::move(command), also);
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
