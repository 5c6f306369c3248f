#pragma once

#include "mcp/budget.hpp"
#include "session/launcher.hpp"

namespace ironctl::mcp {

constexpr size_t kUsualMaxSessions = 8;

// The replica that a handle names, if it has the form of one that does.
std::optional<size_t> replica_of(std::string_view handle);

// The sessions that a server's clients have started. It owns their supervisors, so none outlives the server.
// Any thread may use it.
class Sessions {
 public:
  // Handles name the `replica`, if there is one.
  Sessions(std::chrono::milliseconds idle_limit, std::optional<size_t> replica)
      : idle_limit_(idle_limit), replica_(replica) {}
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;
  // Stops them all, and waits for that.
  ~Sessions();

  // Returns its handle, which only its owner is told. It keeps the share for as long as it runs.
  std::string start(SandboxFactory& factory, const std::string& image, const std::string& owner,
                    std::shared_ptr<Budget::Share> share, const Watcher& watcher);
  // These throw kNoSuchSession for anything but a handle that start() gave this owner.
  SessionDir find(const std::string& handle, const std::string& owner, bool must_run);
  // Returns a note on its changes, if it has any.
  std::string stop(const std::string& handle, const std::string& owner);
  // Does not wait.
  void stop_all_of(const std::string& owner);
  // Gives back the shares of those that have ended by themselves.
  void release_ended();

 private:
  struct Entry {
    std::optional<std::string> owner;  // nobody, once its client has been removed
    SessionDir dir;
    std::shared_ptr<SupervisorHandle> supervisor;
    std::shared_ptr<Budget::Share> share;  // null once it is known to have ended
  };

  Entry entry_for(const std::string& handle, const std::string& owner);

  std::chrono::milliseconds idle_limit_;
  std::optional<size_t> replica_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace ironctl::mcp
