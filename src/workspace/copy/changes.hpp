#pragma once

#include "base/path.hpp"
#include "workspace/copy/baseline.hpp"

namespace ironctl {

// A file or symlink that differs between the baseline and the copy. Directories come and go with their files.
struct Change {
  RelPath path;
  Version before;
  uint64_t kind = Version::kAbsent;  // now
  uint64_t size = 0;

  [[nodiscard]] std::string_view status() const {
    return before.kind == Version::kAbsent ? "added" : kind == Version::kAbsent ? "deleted" : "modified";
  }
};

bool is_in_git_dir(const RelPath& path);

// Sorted by path. Of a .git directory, only the hooks and the config are looked at.
// `history` is set if a ref has changed there: the copy then holds commits that no patch or apply carries.
std::vector<Change> find_changes(const WorkspaceCopy& copy, const Baseline& baseline,
                                 bool* history = nullptr);

}  // namespace ironctl
