#include "runtime/root_layout.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/root_dir.hpp"
#include "base/text.hpp"
#include "wire/files.hpp"

namespace ironctl {
namespace {

using Kind = RootLayout::Node::Kind;

constexpr std::string_view kSkeleton = "rootfs";
// Each is a descriptor of gVisor's, which does not boot once they reach number 256.
constexpr size_t kMaxMounts = 235;

// Whether `tree` has an entry at `path` that a mount of this source can cover.
bool has_mount_point(const std::string& tree, const RelPath& path, const Mount& mount) {
  if (!is_directory(tree)) return path.empty() && !is_directory(mount.source);
  if (path.empty()) return is_directory(mount.source);
  const auto entry = RootDir(tree).find(path.str(), false);
  return entry && entry->path == "/" + path.str() && !S_ISLNK(entry->status.st_mode) &&
         S_ISDIR(entry->status.st_mode) == is_directory(mount.source);
}

class SkeletonPlanner {
 public:
  SkeletonPlanner(const Image& image, RootLayout& layout)
      : image_(image), root_(image.rootfs), layout_(layout) {}

  void add_mount_point(const Mount& mount) {
    add(mount.destination.str(), {is_directory(mount.source) ? Kind::kDirectory : Kind::kFile});
  }

  void add(const std::string& place, RootLayout::Node node) {
    std::string path;
    for (const std::string& name : split(place, '/')) {
      open_up(path);
      path += "/" + name;
    }
    bound_.erase(path);
    layout_.skeleton[path] = std::move(node);
  }

  // For a mount point that the image has. Opening up /etc for it would take a mount for each directory there.
  void keep_mount_point(const Mount& mount) {
    const auto brings_it = [&](const auto& bound) {
      return is_within(mount.destination.parent().str(), bound.first);
    };
    if (std::ranges::none_of(bound_, brings_it)) add_mount_point(mount);
  }

  void bind_the_rest() {
    for (const auto& [path, source] : bound_) {
      layout_.mounts.push_back(
          {.source = HostPath(source), .destination = GuestPath(path), .immutable = true});
    }
  }

 private:
  // Makes a directory the skeleton's own, with a stand-in for each thing that the image has in it.
  void open_up(const std::string& path) {
    if (!opened_.insert(path).second) return;
    bound_.erase(path);
    if (!path.empty()) layout_.skeleton[path] = {Kind::kDirectory};
    const auto directory = root_.find_directory(path);
    if (!directory) return;
    for (const std::string& name : list_dir(directory->fd.get())) add_stand_in(*directory, name);
  }

  void add_stand_in(const RootDir::Directory& directory, const std::string& name) {
    const std::string path = directory.path + "/" + name;
    const mode_t mode = status_at(directory.fd.get(), name).value_or(FileStatus{}).st_mode;
    if (S_ISLNK(mode)) {
      layout_.skeleton[path] = {Kind::kSymlink, read_link(directory.fd.get(), name)};
    } else if (S_ISREG(mode)) {
      layout_.skeleton[path] = {Kind::kHardLink, image_.rootfs + path};
    } else if (S_ISDIR(mode)) {
      layout_.skeleton[path] = {Kind::kDirectory};
      // gVisor supplies these four, and an empty directory needs no mount.
      if (path == "/dev" || path == "/proc" || path == "/sys" || path == "/tmp") return;
      const Fd child(::openat(directory.fd.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (!child || !list_dir(child.get()).empty()) bound_[path] = image_.rootfs + path;
    }
  }

  const Image& image_;
  RootDir root_;
  RootLayout& layout_;
  std::set<std::string> opened_;
  std::map<std::string, std::string> bound_;
};

void sort_mounts(std::vector<Mount>& mounts) {
  std::stable_sort(mounts.begin(), mounts.end(),
                   [](const Mount& a, const Mount& b) { return a.destination < b.destination; });
}

// Whether a writable mount shows this same source, with no read-only one over it.
bool is_writable_elsewhere(const HostPath& source, const std::vector<Mount>& mounts) {
  return std::any_of(mounts.begin(), mounts.end(), [&](const Mount& outer) {
    if (!outer.writable || !source.is_within(outer.source)) return false;
    const GuestPath place = outer.to_guest(source);
    return std::none_of(mounts.begin(), mounts.end(), [&](const Mount& over) {
      return !over.writable && place.is_within(over.destination) &&
             over.destination.is_within(outer.destination);
    });
  });
}

void plan_grafts(RootLayout& layout) {
  std::vector<GuestPath> outside_root{GuestPath("/dev"), GuestPath("/proc"), GuestPath("/sys"),
                                      GuestPath("/tmp")};
  for (Mount& mount : std::exchange(layout.mounts, {})) {
    const auto holds_it = [&](const GuestPath& place) { return mount.destination.is_within(place); };
    if (mount.immutable && is_directory(mount.source) && std::ranges::none_of(outside_root, holds_it)) {
      layout.grafts[mount.destination] = mount.source;
    } else {
      outside_root.push_back(mount.destination);
      layout.mounts.push_back(std::move(mount));
    }
  }
}

void plan_views(RootLayout& layout) {
  for (const RootLayout::PrivateMount& mount : layout.private_mounts) {
    if (!mount.view_of.empty()) layout.views[mount.destination.name()] = mount.view_of;
  }
  for (const Mount& mount : layout.mounts) {
    // Also one above a writable mount, whose seal has to leave that out.
    const auto holds_it = [&](const Mount& inner) {
      return inner.writable && inner.source.is_within(mount.source);
    };
    if (mount.writable || (!is_writable_elsewhere(mount.source, layout.mounts) &&
                           std::ranges::none_of(layout.mounts, holds_it)))
      continue;
    const std::string name = fmt::format("view-{}", layout.views.size());
    layout.views[name] = mount.source;
    layout.viewed[mount.destination] = name;
  }
}

// The skeleton may be on another disk than the store.
void link_or_copy(const std::string& from, int root, const std::string& name) {
  if (::linkat(AT_FDCWD, from.c_str(), root, name.c_str(), 0) == 0) return;
  const Fd source = open_at(AT_FDCWD, from, O_RDONLY | O_NOFOLLOW);
  const Fd copy = open_at(root, name, O_WRONLY | O_CREAT | O_EXCL);
  copy_content(source, copy, from);
  check(::fchmod(copy.get(), status_of(source).st_mode & 0777), "set the mode of", name);
}

}  // namespace

RootLayout plan_root(const Image& image, std::vector<Mount> mounts,
                     std::vector<RootLayout::PrivateMount> private_mounts,
                     const std::map<std::string, std::string>& links) {
  const RootDir root(image.rootfs);
  for (Mount& mount : mounts) mount.destination = GuestPath(root.resolve(mount.destination.str()));
  sort_mounts(mounts);

  std::vector<Mount> outermost;
  std::map<GuestPath, GuestPath> staged;
  for (auto mount = mounts.begin(); mount != mounts.end(); ++mount) {
    const auto outer =
        std::find_if(std::make_reverse_iterator(mount), mounts.rend(),
                     [&](const Mount& other) { return mount->destination.is_within(other.destination); });
    if (outer == mounts.rend()) {
      outermost.push_back(*mount);
    } else if (!has_mount_point(outer->source, mount->destination.relative_to(outer->destination), *mount)) {
      throw Error(fmt::format(
          "cannot mount {} at {}: that lies within the mount of {}, which has no such {}. Create "
          "it, or choose another place",
          mount->source, mount->destination, outer->source, is_directory(mount->source) ? "folder" : "file"));
    } else if (!private_mounts.empty() && (outer->writable || staged.contains(outer->destination))) {
      outermost.push_back(
          {mount->source, GuestPath(fmt::format("{}/mount-{}", wire::kPrivateDirectory, outermost.size()))});
      staged[mount->destination] = outermost.back().destination;
    }
  }
  for (const RootLayout::PrivateMount& mount : private_mounts)
    outermost.push_back({mount.view_of.empty() ? HostPath("/") : mount.view_of, mount.destination});

  RootLayout layout{.path = image.rootfs,
                    .mounts = std::move(mounts),
                    .private_mounts = std::move(private_mounts),
                    .staged = std::move(staged)};
  const auto fits = [&](const Mount& mount) {
    return has_mount_point(image.rootfs, mount.destination.relative_to(GuestPath("/")), mount);
  };
  for (const auto& [path, target] : links) {
    const auto overlaps = [&, &name = path](const std::string& other) {
      return is_within(name, other) || is_within(other, name);
    };
    if (root.resolve(path) == path && !root.find(path, false) && !overlaps("/dev") && !overlaps("/proc") &&
        std::ranges::none_of(layout.mounts,
                             [&](const Mount& mount) { return overlaps(mount.destination.str()); }) &&
        std::ranges::none_of(layout.links, [&](const auto& other) { return overlaps(other.first); }))
      layout.links[path] = target;
  }
  if (!layout.links.empty() || !std::all_of(outermost.begin(), outermost.end(), fits)) {
    layout.path = kSkeleton;
    SkeletonPlanner planner(image, layout);
    for (const auto& [path, target] : layout.links) planner.add(path, {Kind::kSymlink, target});
    const auto fitting = std::stable_partition(outermost.begin(), outermost.end(), std::not_fn(fits));
    std::for_each(outermost.begin(), fitting, [&](const Mount& mount) { planner.add_mount_point(mount); });
    std::for_each(fitting, outermost.end(), [&](const Mount& mount) { planner.keep_mount_point(mount); });
    planner.bind_the_rest();
    sort_mounts(layout.mounts);
  }
  plan_grafts(layout);
  if (const size_t count = layout.mounts.size() + layout.private_mounts.size(); count > kMaxMounts) {
    throw Error(
        fmt::format("the sandbox needs {} mounts, and the limit is {}. Mount whole directories instead of "
                    "many small things",
                    count, kMaxMounts));
  }
  plan_views(layout);
  return layout;
}

std::map<std::string, bool> plan_seals(const std::vector<Mount>& mounts, const std::string& bundle) {
  std::map<std::string, bool> seals;
  std::vector<std::string> writable{bundle};
  for (const Mount& mount : mounts) {
    if (mount.writable) {
      writable.push_back(mount.source);
    } else if (!is_writable_elsewhere(mount.source, mounts)) {
      seals[mount.source] = false;
    }
  }
  for (const std::string& path : writable) {
    const auto seals_it = [&](const auto& seal) { return !seal.second && is_within(path, seal.first); };
    if (std::any_of(seals.begin(), seals.end(), seals_it)) seals[path] = true;
  }
  return seals;
}

void build_skeleton(const RootLayout& layout, const std::string& bundle) {
  const auto make_directory = [](int parent, const std::string& name) {
    check(::mkdirat(parent, name.c_str(), 0755), "create", name);
    check(::fchmodat(parent, name.c_str(), 0755, 0), "set the mode of", name);
  };
  for (const auto& [name, source] : layout.views) {
    const std::string path = absolute_path(name, bundle);
    is_directory(source) ? make_directory(AT_FDCWD, path) : write_file(path, "");
  }
  for (const RootLayout::PrivateMount& mount : layout.private_mounts) {
    if (mount.view_of.empty()) make_directory(AT_FDCWD, absolute_path(mount.destination.name(), bundle));
  }
  if (layout.skeleton.empty()) return;
  make_directory(AT_FDCWD, absolute_path(layout.path, bundle));
  const Fd root = open_dir(absolute_path(layout.path, bundle));
  // Every parent is a directory made here, so no path below crosses a symlink.
  for (const auto& [path, node] : layout.skeleton) {
    const std::string name = path.substr(1);
    if (node.kind == Kind::kDirectory) make_directory(root.get(), name);
    if (node.kind == Kind::kFile) open_at(root.get(), name, O_WRONLY | O_CREAT | O_EXCL);
    if (node.kind == Kind::kSymlink)
      check(::symlinkat(node.target.c_str(), root.get(), name.c_str()), "create", name);
    if (node.kind == Kind::kHardLink) link_or_copy(node.target, root.get(), name);
  }
}

}  // namespace ironctl
