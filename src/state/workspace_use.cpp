#include "state/workspace_use.hpp"

#include <unistd.h>

#include "base/files.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl {

WorkspaceUse::WorkspaceUse(const std::string& state, const std::string& workspace) : token_(random_hex(8)) {
  const std::string directory = StateDir(state).workspaces();
  make_dirs(directory);
  const std::string path = directory + "/v1-" + workspace_key(workspace);
  file_ = open_at(AT_FDCWD, path, O_RDWR | O_CREAT);
  // In this order, of two that arrive at once each either sees the other's lock or loses its token.
  lock_byte(file_, 0, F_RDLCK);
  write_all(file_.get(), token_, path);
  found_others_ = is_byte_locked(file_, 0);
}

bool WorkspaceUse::overlapped() const {
  std::string latest(token_.size(), '\0');
  return found_others_ || (::pread(file_.get(), latest.data(), latest.size(), 0) > 0 && latest != token_);
}

}  // namespace ironctl
