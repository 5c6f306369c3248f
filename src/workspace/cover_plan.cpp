#include "workspace/cover_plan.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace ironctl {
namespace {

bool is_below_any(HostPath path, const auto& directories) {
  while (!path.is_root()) {
    path = path.parent();
    if (directories.contains(path)) return true;
  }
  return false;
}

}  // namespace

GuestPath read_only_view_in_guest(size_t mount) {
  return GuestPath(fmt::format("{}/read-only-{}", wire::kPrivateDirectory, mount));
}

GuestPath own_versions_in_guest() {
  return GuestPath(fmt::format("{}/own", wire::kPrivateDirectory));
}

std::vector<wire::Cover> plan_covers(const ShownMounts& shown, const CoverWishes& wishes) {
  using Kind = wire::Cover::Kind;
  std::set<HostPath> pinned = wishes.pinned;
  const auto pin_up_from = [&, writable = shown.writable_sources()](HostPath path) {
    for (; !path.is_root(); path = path.parent()) {
      const auto holds_it = [&](const HostPath& outer) { return outer != path && path.is_within(outer); };
      if (std::ranges::any_of(writable, holds_it) && !pinned.insert(path).second) return;
    }
  };
  for (const auto* paths : {&wishes.hidden, &wishes.read_only}) {
    for (const HostPath& path : *paths) pin_up_from(path.parent());
  }
  for (const Mount& mount : shown.all()) pin_up_from(mount.source);

  // Of two at one place, the later one stays.
  std::map<GuestPath, wire::Cover> covers;
  const auto add = [&](const HostPath& path, Kind kind, const auto& source_at) {
    // A version of the sandbox's own has no hidden file in it, and a read-only view has.
    const bool in_own_version = is_below_any(path, wishes.own_versions);
    if (is_below_any(path, wishes.hidden) ||
        (kind != Kind::kMask && (in_own_version || is_below_any(path, wishes.read_only))))
      return;
    for (const ShownMounts::Place& place : shown.places_of(path)) {
      if (in_own_version && shown.all()[place.mount].writable) continue;
      const Mount& mount = shown.all()[place.mount];
      const bool is_top = path == mount.source;
      // In a read-only mount, only a mask or the new text of the mounted file makes a difference.
      const bool needed =
          kind == Kind::kMask ||
          (kind == Kind::kPin ? mount.writable && !is_top
                              : mount.writable || (is_top && wishes.own_versions.contains(path)));
      if (needed)
        covers[place.path] = {place.path.str(), kind, source_at(place.mount, path.relative_to(mount.source))};
    }
  };
  const auto no_source = [](size_t /*mount*/, const RelPath& /*below*/) { return std::string(); };
  for (const Mount& mount : shown.all()) {
    for (GuestPath above = mount.destination.parent();
         wishes.pins_root && !mount.immutable && !above.is_root(); above = above.parent()) {
      const auto is_in = [&](const Mount& other) {
        return !other.immutable && above.is_within(other.destination);
      };
      if (above.str() != "/tmp" && !above.is_within(GuestPath("/dev")) &&
          std::ranges::none_of(shown.all(), is_in))
        covers[above] = {above.str(), Kind::kPin, ""};
    }
  }
  for (const HostPath& path : pinned) add(path, Kind::kPin, no_source);
  for (const auto& [place, source] : wishes.staged) covers[place] = {place.str(), Kind::kBind, source.str()};
  for (const HostPath& path : wishes.read_only) {
    add(path, Kind::kBind,
        [](size_t mount, const RelPath& below) { return (read_only_view_in_guest(mount) / below).str(); });
  }
  for (const auto& own : wishes.own_versions) {
    add(own.first, Kind::kBind, [&](size_t /*mount*/, const RelPath& /*below*/) {
      return (own_versions_in_guest() / RelPath(own.second)).str();
    });
  }
  for (const HostPath& path : wishes.hidden) add(path, Kind::kMask, no_source);

  if (covers.size() > kMostCovers) {
    throw Error(
        fmt::format("{} paths are to be hidden or protected, with the directories above them, and the limit "
                    "is {}. Hide whole directories instead of many small things",
                    covers.size(), kMostCovers));
  }
  std::vector<wire::Cover> sorted;
  sorted.reserve(covers.size());
  for (auto& [place, cover] : covers) sorted.push_back(std::move(cover));
  return sorted;
}

}  // namespace ironctl
