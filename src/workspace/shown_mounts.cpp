#include "workspace/shown_mounts.hpp"

#include <algorithm>

namespace ironctl {

std::vector<HostPath> ShownMounts::writable_sources() const {
  std::vector<HostPath> sources;
  for (const Mount& mount : mounts_) {
    if (mount.writable) sources.push_back(mount.source);
  }
  return sources;
}

bool ShownMounts::shows(const HostPath& path) const {
  return std::ranges::any_of(mounts_, [&](const Mount& mount) { return path.is_within(mount.source); });
}

bool ShownMounts::involves(const HostPath& directory) const {
  return shows(directory) ||
         std::ranges::any_of(mounts_, [&](const Mount& mount) { return mount.source.is_within(directory); });
}

std::vector<ShownMounts::Place> ShownMounts::places_of(const HostPath& path) const {
  std::vector<Place> places;
  for (size_t i = 0; i < mounts_.size(); ++i) {
    const Mount& mount = mounts_[i];
    if (!path.is_within(mount.source)) continue;
    const GuestPath place = mount.to_guest(path);
    const auto is_over = [&](const Mount& other) {
      return other.destination > mount.destination && place.is_within(other.destination);
    };
    if (std::ranges::none_of(mounts_, is_over)) places.push_back({i, place});
  }
  return places;
}

std::optional<HostPath> ShownMounts::to_host(const GuestPath& path) const {
  const Mount* innermost = nullptr;
  for (const Mount& mount : mounts_) {
    if (path.is_within(mount.destination) &&
        (innermost == nullptr || mount.destination >= innermost->destination))
      innermost = &mount;
  }
  return innermost == nullptr ? std::nullopt : std::optional(innermost->to_host(path));
}

}  // namespace ironctl
