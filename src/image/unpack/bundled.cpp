#include "image/unpack/bundled.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "image/host_image.hpp"
#include "image/image.hpp"
#include "image/unpack/digest.hpp"
#include "image/unpack/furnish.hpp"
#include "image/unpack/package_manager.hpp"
#include "image/unpack/package_settings.hpp"

namespace ironctl {
namespace {

void make_rootfs(const Store& store, const std::string& id, const std::function<void(RootfsBuilder&)>& fill) {
  const auto staging = store.stage();
  RootfsBuilder builder(staging->path() + "/rootfs", {});
  fill(builder);
  furnish(builder);
  builder.finish();
  store.publish_rootfs(staging->path() + "/rootfs", id);
}

std::string try_read_package_database() {
  return ::access(kPackageDatabase, R_OK) == 0 ? read_file(kPackageDatabase, 256 * kMiB) : "";
}

}  // namespace

void unpack_builtin(const Store& store) {
  const std::string path = bundled_file("builtin.tar");
  const Fd file = open_at(AT_FDCWD, path, O_RDONLY);
  make_rootfs(store, builtin_rootfs_id(), [&](RootfsBuilder& builder) {
    FileSource bytes(file.get(), 0, status_of(file).st_size);
    HashingSource hashed(bytes);
    TarReader tar(hashed);
    builder.apply_layer(tar);
    if (hashed.finish().hex() != builtin_rootfs_id())
      throw Error(path + " is damaged. Build or install ironctl again");
  });
}

void unpack_scratch(const Store& store) {
  make_rootfs(store, std::string(kScratchImage), [](RootfsBuilder& /*builder*/) {});
}

void unpack_host(const Store& store, bool with_packages) {
  const HostImage host = HostImage::survey(with_packages);
  make_rootfs(store, host.rootfs_id, [&](RootfsBuilder& builder) {
    for (const Mount& mount : host.mounts)
      builder.add({.kind = TarEntry::Kind::kDirectory, .name = mount.destination.str(), .mode = 0755});
    const PackageSettings settings = PackageSettings::find(try_read_package_database());
    for (const auto& [path, file] : settings.files)
      builder.add({.name = path, .mode = file.executable ? 0755U : 0644U}, file.content);
    for (const auto& [path, target] : settings.links) {
      const auto covers_it = [&, &link = path](const Mount& mount) {
        return is_within(link, mount.destination.str());
      };
      if (std::ranges::none_of(host.mounts, covers_it))
        builder.add({.kind = TarEntry::Kind::kSymlink, .name = path, .target = target});
    }
    for (const std::string& path : host.copies) {
      if (is_symlink(path)) {
        builder.add({.kind = TarEntry::Kind::kSymlink, .name = path, .target = read_link(AT_FDCWD, path)});
      } else {
        builder.add({.name = path, .mode = 0644}, read_file(path, 64 * kMiB));
      }
    }
    builder.add({.name = "/etc/passwd", .mode = 0644},
                "root:x:0:0:root:/tmp:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n");
    builder.add({.name = "/etc/group", .mode = 0644}, "root:x:0:\nnogroup:x:65534:\n");
    builder.add({.kind = TarEntry::Kind::kSymlink, .name = "/var/tmp", .target = "/tmp"});
    if (with_packages) furnish_for_package_manager(builder);
  });
}

}  // namespace ironctl
