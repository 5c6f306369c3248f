#include "mcp/sessions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"

namespace ironctl::mcp {

Sessions::~Sessions() {
  for (const auto& [handle, entry] : entries_) entry.supervisor->ask_to_stop();
  for (const auto& [handle, entry] : entries_) {
    try {
      entry.supervisor->await_end();
    } catch (const Error& error) {
      log(LogLevel::kWarning, entry.dir.name() + " may still be ending", error);
    }
  }
}

std::string Sessions::start(const std::string& image, const Watcher& watcher) {
  // The name shows in `ps`, so it is not the handle.
  std::string handle = "s-" + random_hex(16);
  const SessionDir dir(factory_.locations().state, "mcp-" + random_hex(4));
  std::unique_lock lock(mutex_);
  const auto has_ended = [](const auto& known) {
    return known.second.supervisor && known.second.supervisor->has_ended();
  };
  if (entries_.size() - std::ranges::count_if(entries_, has_ended) >= kMaxSessions) {
    throw Error(
        fmt::format("{} sessions are running, which is the limit. End one with sandbox_stop", kMaxSessions));
  }
  if (entries_.size() >= 4 * kMaxSessions) std::erase_if(entries_, has_ended);
  entries_.emplace(handle, Entry{dir});
  lock.unlock();

  try {
    SessionRecord record = SessionRecord::for_policy(factory_.policy(), image);
    record.transient = true;
    auto supervisor = std::make_shared<SupervisorHandle>(
        factory_, factory_.policy(),
        SupervisorOrders{.session = dir.name(), .record = record, .idle_limit = idle_limit_, .owned = true},
        dir.try_lock());
    supervisor->await_ready(watcher);
    lock.lock();
    entries_.at(handle).supervisor = std::move(supervisor);
    return handle;
  } catch (const std::exception&) {
    lock.lock();
    entries_.erase(handle);
    throw;
  }
}

Sessions::Entry Sessions::entry_for(const std::string& handle) {
  const std::lock_guard lock(mutex_);
  if (!entries_.contains(handle)) {
    throw Error(
        fmt::format("unknown session {}. Use a handle that sandbox_start gave, and that has not been stopped",
                    quote(handle)));
  }
  return entries_.at(handle);
}

SessionDir Sessions::find(const std::string& handle, bool must_run) {
  const Entry entry = entry_for(handle);
  if (!entry.supervisor->has_ended()) return entry.dir;
  const auto& [reason, note] = entry.supervisor->await_end();
  if (!must_run && entry.dir.has_copy()) return entry.dir;
  throw Error(fmt::format("that session has ended: {}{}. Start another with sandbox_start", reason,
                          note.empty() ? "" : "; " + note));
}

std::string Sessions::stop(const std::string& handle) {
  const Entry entry = entry_for(handle);
  entry.supervisor->ask_to_stop();
  std::string note = entry.supervisor->await_end().note;
  const std::lock_guard lock(mutex_);
  entries_.erase(handle);
  return note;
}

}  // namespace ironctl::mcp
