#pragma once

#include "base/process_handle.hpp"
#include "sandbox/factory.hpp"
#include "session/identity.hpp"
#include "session/runner.hpp"

// A standby is a supervisor that keeps a sandbox booted for the next ironctl-sh. Each command still gets a
// sandbox of its own. It is only a shortcut: a caller that finds none boots for itself.
namespace ironctl {

// A runner whose sandbox is ready, or null. Nothing has run then, nor if `watcher` throws.
std::unique_ptr<Runner> connect_to_standby(const std::string& state, const SupervisorKey& key,
                                           const Watcher& watcher);

// Starts one in the background, which ends when it has had no caller for `idle_limit`. It never throws.
void launch_standby(SandboxFactory& factory, const SupervisorKey& key, std::chrono::seconds idle_limit);

// Those of earlier releases too.
std::vector<ProcessHandle> find_standbys(const std::string& state);

// A standby's directory and socket, for as long as it lives.
class StandbyPlace {
 public:
  // Null if there is one for this key already, or too many for others.
  static std::unique_ptr<StandbyPlace> claim(const std::string& state, const SupervisorKey& key);

  [[nodiscard]] const std::string& path() const { return dir_.path(); }
  Fd take_listener() { return std::move(listener_); }

 private:
  StandbyPlace(const std::string& parent, const std::string& prefix);

  OwnedDir dir_;
  Fd listener_;
};

}  // namespace ironctl
