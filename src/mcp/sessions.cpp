#include "mcp/sessions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "session/supervisor.hpp"

namespace ironctl::mcp {

struct Sessions::Entry {
  explicit Entry(SessionDir place) : dir(std::move(place)) {}
  ~Entry() {
    stop.raise();
    if (thread.joinable()) thread.join();
  }

  SessionDir dir;
  Event stop;
  Event ended;
  // Set under the Sessions' mutex, before `ended` is raised.
  std::string reason;
  std::string note;
  std::thread thread;
};

Sessions::~Sessions() {
  for (const auto& [handle, entry] : entries_) entry->stop.raise();
}

std::string Sessions::start(const std::string& image, const Watcher& watcher) {
  // The name shows in `ps`, so it is not the handle.
  std::string handle = "s-" + random_hex(16);
  const auto entry = std::make_shared<Entry>(SessionDir(factory_.locations().state, "mcp-" + random_hex(4)));
  std::unique_lock lock(mutex_);
  const auto has_ended = [](const auto& known) { return known.second->ended.raised(); };
  if (entries_.size() - std::count_if(entries_.begin(), entries_.end(), has_ended) >= kMaxSessions) {
    throw Error(
        fmt::format("{} sessions are running, which is the limit. End one with sandbox_stop", kMaxSessions));
  }
  if (entries_.size() >= 4 * kMaxSessions) std::erase_if(entries_, has_ended);
  entries_[handle] = entry;
  lock.unlock();
  try {
    SessionRecord record = SessionRecord::for_policy(factory_.policy(), image);
    record.transient = true;
    auto supervisor =
        std::make_unique<Supervisor>(factory_, entry->dir, entry->dir.try_lock(), record, watcher);
    entry->thread = std::thread(
        [this, own = entry.get(), limit = idle_limit_, supervisor = std::move(supervisor)]() mutable {
          std::string reason;
          std::string note;
          try {
            supervisor->serve(own->stop.fd(), limit);
            reason = supervisor->reason();
            supervisor.reset();
            if (const Fd held = own->dir.try_lock()) note = own->dir.remove_or_keep();
          } catch (const std::exception& error) {
            reason = error.what();
          }
          const std::lock_guard told(mutex_);
          own->reason = std::move(reason);
          own->note = std::move(note);
          own->ended.raise();
        });
  } catch (const Error&) {
    lock.lock();
    entries_.erase(handle);
    throw;
  }
  return handle;
}

std::shared_ptr<Sessions::Entry> Sessions::entry_for(const std::string& handle) {
  const std::lock_guard lock(mutex_);
  if (!entries_.contains(handle))
    throw Error(
        fmt::format("unknown session {}. Use a handle that sandbox_start gave, and that has not been stopped",
                    quote(handle)));
  return entries_.at(handle);
}

SessionDir Sessions::find(const std::string& handle, bool must_run) {
  const std::shared_ptr<Entry> entry = entry_for(handle);
  const std::lock_guard lock(mutex_);
  if (entry->ended.raised() && (must_run || entry->note.empty())) {
    throw Error(fmt::format("that session has ended: {}{}. Start another with sandbox_start", entry->reason,
                            entry->note.empty() ? "" : "; " + entry->note));
  }
  return entry->dir;
}

std::string Sessions::stop(const std::string& handle) {
  const std::shared_ptr<Entry> entry = entry_for(handle);
  entry->stop.raise();
  is_readable(entry->ended.fd(), -1);
  const std::lock_guard lock(mutex_);
  entries_.erase(handle);
  return entry->note;
}

}  // namespace ironctl::mcp
