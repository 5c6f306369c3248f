#include "checkpoint/sole_copies.hpp"

#include "workspace/git_files.hpp"

namespace ironctl {

std::set<RelPath> SoleCopies::among(const std::vector<TreeChange>& changes, const Checkpoint& step) {
  std::map<uint64_t, const TreeEntry*> kept_before;
  std::set<uint64_t> unkept_after;
  for (const auto& [path, left, found] : changes) {
    if (found.is_kept() && !found.is_absent()) kept_before[found.inode] = &found;
    if (!left.is_kept()) unkept_after.insert(left.inode);
  }
  for (const auto& [path, left, found] : changes) {
    // Undo leaves alone what is not kept under its new name either.
    if (!found.is_kept() && (left.inode != found.inode || left.kind != found.kind) &&
        !unkept_after.contains(found.inode))
      destroyers_.insert(step.token);
  }
  std::set<RelPath> paths;
  for (const TreeChange& change : changes) {
    const auto& [path, left, found] = change;
    if (left.is_absent() || !left.is_kept() || !found.is_kept() || is_in_git_dir(path.str()) ||
        same_content(left, found))
      continue;
    const auto origin = kept_before.find(left.inode);
    const bool has_origin = origin != kept_before.end();
    // No smaller file is left out for its size.
    const bool can_hold_it = found.is_absent() || (left.is_leaf() && left.size > kMiB);
    if ((destroyers_.contains(step.token) && can_hold_it &&
         !(has_origin && same_content(*origin->second, left))) ||
        (!has_origin && is_older_than(change, step.started)))
      paths.insert(path);
  }
  return paths;
}

// Then it was moved here from where no snapshot looks, which may show no change at all.
bool SoleCopies::is_older_than(const TreeChange& change, int64_t time) const {
  // File systems keep a coarser clock.
  constexpr int64_t kSlackSeconds = 1;
  const Fd directory = place_.open_directory(change.path.parent());
  struct statx status {};
  return ::statx(directory.get(), name_of(change.path).c_str(), AT_SYMLINK_NOFOLLOW,
                 STATX_BASIC_STATS | STATX_BTIME, &status) == 0 &&
         (status.stx_mask & STATX_BTIME) != 0 && status.stx_ino == change.before.inode &&
         (S_ISDIR(status.stx_mode) || status.stx_nlink == 1) && status.stx_btime.tv_sec > 0 &&
         status.stx_btime.tv_sec + kSlackSeconds < time;
}

}  // namespace ironctl
