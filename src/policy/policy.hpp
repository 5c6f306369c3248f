#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "policy/seccomp.hpp"

namespace ironctl {

constexpr uint32_t kGuestId = 65532;

// What a command may use. The operator makes it once, and nothing changes it afterwards.
struct Policy {
  std::string image = "builtin";
  bool pull_missing = false;
  bool plain_http = false;
  std::optional<std::chrono::milliseconds> timeout;
  uint64_t memory = 512 * kMiB;
  double cpus = 1;
  uint64_t pids = 256;
  uint64_t tmp_size = 64 * kMiB;
  bool require_cgroups = false;
  uint64_t max_output = 16 * kKiB;
  SeccompProfile seccomp;
  std::map<std::string, std::string> env;
  uint32_t user = kGuestId;
  std::string runsc;  // empty to search for it
};

// One value for one setting, as the operator wrote it.
struct Assignment {
  std::string key;
  std::string value;
  std::string origin;  // where it was written, for errors
};

// The defaults, changed by each assignment in turn.
Policy make_policy(const std::vector<Assignment>& assignments);

}  // namespace ironctl
