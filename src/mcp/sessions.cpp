#include "mcp/sessions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "mcp/tools.hpp"

namespace ironctl::mcp {

std::optional<size_t> replica_of(std::string_view handle) {
  const std::vector<std::string> parts = split(handle, '-');
  return parts.size() == 3 && parts[0] == "s" ? to_integer(parts[1]) : std::nullopt;
}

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

std::string Sessions::start(SandboxFactory& factory, const std::string& image, const std::string& owner,
                            std::shared_ptr<Budget::Share> share, const Watcher& watcher) {
  // The name shows in `ps`, so it is not the handle.
  std::string handle = (replica_ ? fmt::format("s-{}-", *replica_) : "s-") + random_hex(16);
  const SessionDir dir(factory.locations().state, "mcp-" + random_hex(6));
  SessionRecord record = SessionRecord::for_policy(factory.policy(), image);
  record.transient = true;
  auto supervisor = std::make_shared<SupervisorHandle>(
      factory, factory.policy(),
      SupervisorOrders{.session = dir.name(), .record = record, .idle_limit = idle_limit_, .owned = true},
      dir.try_lock());
  supervisor->await_ready(watcher);
  release_ended();
  const std::lock_guard lock(mutex_);
  entries_.emplace(handle, Entry{owner, dir, std::move(supervisor), std::move(share)});
  return handle;
}

Sessions::Entry Sessions::entry_for(const std::string& handle, const std::string& owner) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(handle);
  if (found != entries_.end() && found->second.owner == owner) return found->second;
  throw Error(
      fmt::format("unknown session {}. Use a handle that sandbox_start gave, and that has not been stopped{}",
                  quote(handle), replica_ ? ". Sessions also end when their replica is replaced" : ""),
      kNoSuchSession);
}

SessionDir Sessions::find(const std::string& handle, const std::string& owner, bool must_run) {
  const Entry entry = entry_for(handle, owner);
  if (!entry.supervisor->has_ended()) return entry.dir;
  const auto& [reason, note] = entry.supervisor->await_end();
  if (!must_run && entry.dir.has_copy()) return entry.dir;
  throw Error(fmt::format("that session has ended: {}{}. Start another with sandbox_start", reason,
                          note.empty() ? "" : "; " + note),
              kNoSuchSession);
}

std::string Sessions::stop(const std::string& handle, const std::string& owner) {
  const Entry entry = entry_for(handle, owner);
  entry.supervisor->ask_to_stop();
  std::string note = entry.supervisor->await_end().note;
  if (entry.share) entry.share->release();
  const std::lock_guard lock(mutex_);
  entries_.erase(handle);
  return note;
}

void Sessions::stop_all_of(const std::string& owner) {
  const std::lock_guard lock(mutex_);
  for (auto& [handle, entry] : entries_) {
    if (entry.owner != owner) continue;
    entry.supervisor->ask_to_stop();
    entry.owner.reset();
  }
}

void Sessions::release_ended() {
  // Their owners can still ask why they ended.
  constexpr size_t kMostEndedKept = 256;
  const std::lock_guard lock(mutex_);
  size_t ended = 0;
  for (auto& [handle, entry] : entries_) {
    if (entry.share && entry.supervisor->has_ended()) std::exchange(entry.share, nullptr)->release();
    ended += entry.share ? 0 : 1;
  }
  if (ended > kMostEndedKept) std::erase_if(entries_, [](const auto& known) { return !known.second.share; });
}

}  // namespace ironctl::mcp
