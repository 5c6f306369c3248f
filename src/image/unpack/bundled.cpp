#include "image/unpack/bundled.hpp"

#include "base/error.hpp"
#include "base/locations.hpp"
#include "image/host_image.hpp"
#include "image/image.hpp"
#include "image/unpack/digest.hpp"
#include "image/unpack/furnish.hpp"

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

void unpack_host(const Store& store) {
  const HostImage host = HostImage::survey();
  make_rootfs(store, host.rootfs_id, [&](RootfsBuilder& builder) {
    for (const Mount& mount : host.mounts)
      builder.add({.kind = TarEntry::Kind::kDirectory, .name = mount.destination.str(), .mode = 0755});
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
  });
}

}  // namespace ironctl
