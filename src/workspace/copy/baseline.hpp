#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace ironctl {

// What a file or symlink is, as far as a patch can tell.
struct Version {
  enum Kind : uint64_t { kAbsent, kFile, kProgram, kSymlink, kOther };

  uint64_t kind = kAbsent;
  uint64_t size = 0;
  uint64_t hash = 0;  // XXH3. A command gains nothing by a collision but that its own change is missed

  bool operator==(const Version&) const = default;
  static uint64_t kind_of(mode_t mode);
};

// What the workspace held when the copy was made, or when a change was last applied.
struct Baseline {
  struct Entry {
    std::string path;  // from the root, with no leading slash
    Version version;
    // While the copy's file has this change time, it need not be read.
    uint64_t copy_stamp = 0;
  };

  std::vector<Entry> entries;

  static Baseline load(const std::string& path);
  void save(const std::string& path) const;
};

uint64_t stamp_of(const FileStatus& status);

// Where a session keeps its private copy of a workspace.
struct WorkspaceCopy {
  std::string workspace;
  std::string tree;
  std::string baseline;  // written last: without it there is no copy
};

}  // namespace ironctl
