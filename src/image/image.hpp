#pragma once

#include <memory>
#include <string>
#include <vector>

#include "image/store.hpp"

namespace ironctl {

constexpr std::string_view kBuiltinImage = "builtin";
// Every rootfs has an empty file here, for the guest's init to be mounted on.
constexpr std::string_view kInitPath = "/dev/.ironctl-init";

// An image that is ready to run. Its rootfs stays in place for as long as a copy of this exists.
struct Image {
  std::string name;
  std::string rootfs;
  std::vector<std::string> env;
  std::string shell;  // empty if it has none
  std::shared_ptr<const Fd> lease;
};

// Unpacks the built-in image on first use. For an unknown name, the error lists what there is.
Image open_image(const Store& store, const std::string& name);

// The id of the built-in image's rootfs: the digest of its one layer.
std::string builtin_rootfs_id();

}  // namespace ironctl
