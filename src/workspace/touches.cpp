#include "workspace/touches.hpp"

#include "wire/files.hpp"

namespace ironctl {

void Touches::add(const Touches& more) {
  for (const auto& [path, how] : more.by_path) by_path[path] |= how;
  lost_track = lost_track || more.lost_track;
}

uint32_t Touches::at(const HostPath& path) const {
  const auto found = by_path.find(path);
  return found == by_path.end() ? 0 : found->second;
}

bool Touches::wrote(const HostPath& path) const {
  if (by_path.empty()) return false;
  for (HostPath above = path.parent(); !above.is_root(); above = above.parent()) {
    if ((at(above) & wire::kCreated) != 0) return true;
  }
  return (at(path) & ~wire::kOpened) != 0;
}

bool Touches::wrote_below(const HostPath& directory) const {
  for (auto touch = by_path.upper_bound(directory);
       touch != by_path.end() && touch->first.str().starts_with(directory.str()); ++touch) {
    if (touch->first.is_within(directory) && (touch->second & ~wire::kOpened) != 0) return true;
  }
  return false;
}

}  // namespace ironctl
