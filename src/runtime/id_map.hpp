#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "policy/policy.hpp"

namespace ironctl {

struct IdRange {
  uint64_t inside;
  uint64_t outside;
  uint64_t count;

  bool operator==(const IdRange&) const = default;
};

// The ids of the user namespace in which runsc runs as root.
struct IdMap {
  std::vector<IdRange> uids;
  std::vector<IdRange> gids;
  // Whether it has subordinate ids, which only newuidmap can map.
  bool delegated = false;

  // Root keeps every id that it has. An ordinary user has one, which becomes 0.
  static IdMap for_caller();
  // Makes the guest's user the owner of the workspace, or else of the mounts. Throws with the cure if the
  // policy needs that and it cannot be had.
  static IdMap for_policy(const Policy& policy);

  // Whether runsc must do without ids other than its own.
  [[nodiscard]] bool rootless() const;
  void install(pid_t process) const;
};

// Identity ranges, with two ids exchanged. Empty unless they have both.
std::vector<IdRange> exchange_ids(const std::vector<IdRange>& ranges, uint64_t first, uint64_t second);

}  // namespace ironctl
