#include "image/unpack/builtin.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "image/image.hpp"
#include "image/unpack/digest.hpp"
#include "image/unpack/furnish.hpp"

namespace ironctl {

void unpack_builtin(const Store& store) {
  const std::string path = bundled_file("builtin.tar");
  const Fd file = open_at(AT_FDCWD, path, O_RDONLY);
  const auto staging = store.stage();
  RootfsBuilder builder(staging->path() + "/rootfs", {});
  FileSource bytes(file.get(), 0, status_of(file).st_size);
  HashingSource hashed(bytes);
  TarReader tar(hashed);
  builder.apply_layer(tar);
  if (hashed.finish() != builtin_rootfs_id())
    throw Error(path + " is damaged. Build or install ironctl again");
  furnish(builder);
  builder.finish();
  store.publish_rootfs(staging->path() + "/rootfs", builtin_rootfs_id());
}

}  // namespace ironctl
