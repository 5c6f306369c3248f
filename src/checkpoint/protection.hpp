#pragma once

#include "base/path.hpp"
#include "workspace/protected_paths.hpp"

namespace ironctl {

// The paths of a workspace that the host would run or obey. What a command may have made is written there
// only if the user names it.
class Protection {
 public:
  // Throws if git cannot read its settings, which may name hooks.
  Protection(const std::string& workspace, std::vector<std::string> policy_files);

  // A symlink in the place of a directory above a protected path would redirect it, hence `also_above`.
  [[nodiscard]] bool covers(const RelPath& path, bool also_above) const;
  // The same, and all that is in any .git, which no change of a private copy carries.
  [[nodiscard]] bool covers_for_apply(const RelPath& path, bool also_above) const;

 private:
  std::vector<ProtectedPath> paths_;  // from the root, and in lower case, as the file system may ignore it
};

}  // namespace ironctl
