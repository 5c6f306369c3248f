#include "state/workspace_use.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl {
namespace {

enum class Use { kItself, kBelow };

// Two directories that share a slot cost only a needless note.
off_t slot_of(const HostPath& directory, Use use) {
  constexpr uint64_t kDirectories = 1 << 18;
  return static_cast<off_t>((stable_hash(directory) % kDirectories * 2 + static_cast<int>(use)) *
                            sizeof(uint64_t));
}

}  // namespace

WorkspaceUse::WorkspaceUse(const std::string& state, const HostPath& workspace)
    : file_(open_at(AT_FDCWD, StateDir(state).workspace_use(), O_RDWR | O_CREAT)),
      others_slots_{slot_of(workspace, Use::kItself), slot_of(workspace, Use::kBelow)} {
  std::vector<off_t> own_slots{slot_of(workspace, Use::kItself)};
  for (HostPath above = workspace.parent(); !above.is_root(); above = above.parent()) {
    own_slots.push_back(slot_of(above, Use::kBelow));
    others_slots_.push_back(slot_of(above, Use::kItself));
  }
  const uint64_t token = std::stoull(random_hex(sizeof token), nullptr, 16);
  // The lock first, and observe() reads the tokens first, so nobody can arrive unnoticed between the two.
  for (const off_t slot : own_slots) {
    lock_byte(file_, slot, F_RDLCK);
    check(::pwrite(file_.get(), &token, sizeof token, slot), "write", StateDir(state).workspace_use());
  }
}

WorkspaceUse::Observation WorkspaceUse::observe() const {
  Observation seen;
  for (const off_t slot : others_slots_) {
    // Past the end of the file it stays 0, as in a hole.
    check(::pread(file_.get(), &seen.tokens.emplace_back(), sizeof(uint64_t), slot),
          "read who uses the workspace");
    seen.others_present = seen.others_present || is_byte_locked(file_, slot);
  }
  return seen;
}

bool WorkspaceUse::overlapped_since(const Observation& start) const {
  return start.others_present || observe().tokens != start.tokens;
}

}  // namespace ironctl
