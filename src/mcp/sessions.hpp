#pragma once

#include "session/launcher.hpp"

namespace ironctl::mcp {

constexpr size_t kMaxSessions = 8;

// The sessions that this server's client has started. It owns their supervisors, so none outlives the server.
// Any thread may use it.
class Sessions {
 public:
  Sessions(SandboxFactory& factory, std::chrono::milliseconds idle_limit)
      : factory_(factory), idle_limit_(idle_limit) {}
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;
  // Stops them all, and waits for that.
  ~Sessions();

  // Returns its handle, which only the client is told.
  std::string start(const std::string& image, const Watcher& watcher);
  // These throw for anything but a handle that start() gave.
  SessionDir find(const std::string& handle, bool must_run);
  // Returns a note on its changes, if it has any.
  std::string stop(const std::string& handle);

 private:
  struct Entry {
    SessionDir dir;
    std::shared_ptr<SupervisorHandle> supervisor;  // null while it starts
  };

  Entry entry_for(const std::string& handle);

  SandboxFactory& factory_;
  std::chrono::milliseconds idle_limit_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace ironctl::mcp
