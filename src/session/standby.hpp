#pragma once

#include <chrono>
#include <memory>

#include "base/locations.hpp"
#include "base/process_handle.hpp"
#include "session/runner.hpp"

// A standby is a supervisor that keeps a sandbox booted for the next ironctl-sh. Each command still gets a
// sandbox of its own. One serves only callers for whom a boot of their own would come out the same.
namespace ironctl {

struct StandbyKey {
  std::string policy;   // a digest of the whole policy
  std::string setting;  // and one of what else a boot takes from its caller: limits, mounts, variables

  static StandbyKey for_caller(const Policy& policy);
};

// A runner whose sandbox is ready, and whose command's argv goes to the image's shell. Null if there is none
// for any reason, or if `interrupt_fd` became readable: nothing has run then.
std::unique_ptr<Runner> connect_to_standby(const std::string& state, const StandbyKey& key, int interrupt_fd);

// Serves until it has had no caller for `idle_limit`, or `stop_fd` is readable. It returns at once if there
// is one for this key already, or too many for others.
void serve_as_standby(const Policy& policy, const Locations& locations, const StandbyKey& key,
                      Clock::duration idle_limit, int stop_fd);

std::vector<ProcessHandle> find_standbys(const std::string& state);
// Removes the directories of those that were killed.
void sweep_standbys(const std::string& state);

// The shell that agents write for: bash, if the image has it. Throws if it has no shell.
const std::string& agents_shell(const Image& image);

}  // namespace ironctl
