#pragma once

#include <map>

#include "base/path.hpp"

namespace ironctl {

// What a sandbox's commands have lately done to the host's files, by the init's report. Any other change is
// the user's.
struct Touches {
  std::map<HostPath, uint32_t> by_path;  // wire::kOpened and so on
  // The report is incomplete or missing, so any change may be a command's.
  bool lost_track = false;
  // Commands have processes, so a change that it lacks may have come after it was made.
  bool may_lag = false;

  void add(const Touches& more);
  [[nodiscard]] uint32_t at(const HostPath& path) const;
  // Whether a command has changed it, or has created a directory above it.
  [[nodiscard]] bool wrote(const HostPath& path) const;
  [[nodiscard]] bool wrote_below(const HostPath& directory) const;
};

}  // namespace ironctl
