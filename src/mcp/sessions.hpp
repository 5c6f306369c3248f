#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "sandbox/factory.hpp"
#include "state/session_dir.hpp"

namespace ironctl::mcp {

constexpr size_t kMaxSessions = 8;

// The sessions that this server's client has started. Each has a thread for its supervisor, so none can
// outlive the server.
class Sessions {
 public:
  Sessions(SandboxFactory& factory, Clock::duration idle_limit)
      : factory_(factory), idle_limit_(idle_limit) {}
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;
  ~Sessions();

  // Returns its handle.
  std::string start(const std::string& image, const Watcher& watcher);
  // These throw for anything but a handle that start() gave.
  SessionDir find(const std::string& handle, bool must_run);
  // Returns a note on its changes, if it has any.
  std::string stop(const std::string& handle);

 private:
  struct Entry;
  std::shared_ptr<Entry> entry_for(const std::string& handle);

  SandboxFactory& factory_;
  Clock::duration idle_limit_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace ironctl::mcp
