#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "policy/policy.hpp"

namespace ironctl {

// What other processes can know of a live sandbox. It lies in the sandbox's bundle, beside config.json.
struct RunRecord {
  std::string name;
  std::string bundle;
  std::string session;  // empty unless it is a session's
  std::string image;
  std::string profile;
  // If set, config.json describes the init, and commands run as this uid with no capabilities.
  std::optional<uint32_t> command_uid;
  std::string workspace;
  // The key of its owner's Grants. Empty if it takes none.
  std::string grants;
  std::string saved_hosts_file;
  Network network = Network::kDeny;
  size_t published_ports = 0;  // forwarded ones too
  uint64_t memory = 0;
  double cpus = 0;
  int64_t started = 0;  // Unix time
  pid_t owner = 0;
  pid_t runsc = 0;
  // Tells runsc from a later process with its pid.
  uint64_t runsc_birth = 0;
  // False while it waits in a pool.
  bool busy = false;
  // It has booted, and passed its containment check.
  bool ready = false;
  // Nothing if its init has stopped answering.
  std::optional<uint32_t> processes;

  void save() const;
};

// The part of a record that changes. The first call marks the sandbox busy.
void publish_status(const std::string& bundle, std::optional<uint32_t> processes);

// Says that a sandbox in a pool has booted and passed its check.
void publish_readiness(const std::string& bundle);

bool has_run_record(const std::string& bundle);
// So that its owner can tell a stop from a crash.
void ask_to_stop(const std::string& bundle);
bool was_asked_to_stop(const std::string& bundle);

// Those whose owner lives. A record that cannot be read is left out.
std::vector<RunRecord> list_runs(const std::string& state);

// When the process started, in ticks since the boot, or 0 if it has ended.
uint64_t start_time_of(pid_t process);

}  // namespace ironctl
