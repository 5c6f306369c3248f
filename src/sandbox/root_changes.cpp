#include "sandbox/root_changes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

using ItemKind = wire::TreeItem::Kind;

// As for an import.
constexpr uint64_t kMostChangedBytes = 32 * kGiB;
constexpr size_t kMostChangedEntries = 2'000'000;
constexpr size_t kMostChangedNameBytes = 512 * kMiB;
constexpr size_t kLongestChangedPath = 4095;

// `seen` has the earlier items of the stream.
void refuse_unless_sound(const wire::TreeItem& item, const std::map<std::string, ItemKind>& seen) {
  const auto is = [&](const std::string& path, ItemKind kind) {
    return seen.contains(path) && seen.at(path) == kind;
  };
  const auto is_text = [](const std::string& text) {
    return text.size() <= kLongestChangedPath && !contains(text, {"\0", 1});
  };
  const bool is_sound =
      item.kind < ItemKind::kRemoved && is_text(item.path) && is_text(item.target) &&
      !seen.contains(item.path) && absolute_path(item.path, "/") == item.path && item.mode <= 07777 &&
      (item.path == "/" ? item.kind == ItemKind::kDirectory
                        : is(absolute_path("..", item.path), ItemKind::kDirectory)) &&
      (item.kind != ItemKind::kHardLink || is(item.target, ItemKind::kFile)) &&
      (item.kind != ItemKind::kSymlink || !item.target.empty()) &&
      (!item.names || (item.kind == ItemKind::kDirectory && std::ranges::is_sorted(*item.names)));
  if (!is_sound)
    throw Error(fmt::format("the sandbox has sent a change to {} that makes no sense", quote(item.path)));
}

}  // namespace

RootBase RootBase::of(const SandboxPlan& plan) {
  RootBase base{plan.image.name, plan.image.rootfs, {}, plan.command.uid, plan.root_is_the_user};
  for (const Mount& mount : plan.image.mounts) base.grafts[mount.destination.str()] = mount.source;
  return base;
}

std::vector<std::string> RootChanges::names_before(const std::string& directory) const {
  if (const auto known = listings_.find(directory); known != listings_.end()) return known->second;
  for (GuestPath above(directory); !above.is_root(); above = above.parent()) {
    if (replaced_.contains(above.str())) return {};
  }
  std::string root = base_.rootfs;
  std::string below = directory == "/" ? "" : directory;
  for (const auto& [place, source] : base_.grafts) {
    if (is_within(directory, place))
      std::tie(root, below) = std::pair(source, directory.substr(place.size()));
  }
  const auto found = RootDir(root).find_directory(below);
  return found && found->path == below ? list_dir_if_readable(path_of(found->fd))
                                       : std::vector<std::string>();
}

void RootChanges::forget(const std::string& path) {
  replaced_.insert(path);
  listings_.erase(path);
  // '0' is the character after '/'.
  listings_.erase(listings_.lower_bound(path + "/"), listings_.lower_bound(path + "0"));
}

void RootChanges::read(int fd, const Sink& sink) {
  wire::ItemReader in(fd);
  std::map<std::string, ItemKind> seen;
  uint64_t bytes = 0;
  size_t name_bytes = 0;
  while (std::optional<wire::TreeItem> item = in.next()) {
    refuse_unless_sound(*item, seen);
    seen[item->path] = item->kind;
    std::optional<std::vector<std::string>> names = std::exchange(item->names, std::nullopt);
    name_bytes += item->path.size();
    for (const std::string& name : names.value_or(std::vector<std::string>()))
      name_bytes += sizeof(std::string) + name.size();
    bytes += std::min(item->size, kMostChangedBytes + 1);
    if (bytes > kMostChangedBytes || seen.size() > kMostChangedEntries || name_bytes > kMostChangedNameBytes)
      throw Error("the root has changed by more than the limit of 32 GiB, or of 2,000,000 files");
    if (item->path != "/") sink(*item, in);
    if (item->kind != ItemKind::kDirectory) forget(item->path);
    if (!names) continue;
    for (const std::string& name : names_before(item->path)) {
      if (std::ranges::binary_search(*names, name)) continue;
      const std::string path = absolute_path(name, item->path);
      if (path == "/" || !seen.emplace(path, ItemKind::kRemoved).second) continue;
      sink({.kind = ItemKind::kRemoved, .path = path}, in);
      forget(path);
    }
    // The guest's word, which later streams are compared with.
    std::erase_if(*names, [](const std::string& name) {
      return name.empty() || name == "." || name == ".." || contains(name, "/");
    });
    listings_[item->path] = std::move(*names);
  }
}

}  // namespace ironctl
