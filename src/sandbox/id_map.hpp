#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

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

  // Root keeps every id that it has. An ordinary user has one, which becomes 0.
  static IdMap for_caller();

  // Whether runsc must do without ids other than its own.
  [[nodiscard]] bool rootless() const;
  void install(pid_t process) const;
};

}  // namespace ironctl
