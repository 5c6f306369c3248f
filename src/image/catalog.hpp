#pragma once

#include <optional>
#include <vector>

#include "image/platform.hpp"
#include "image/reference.hpp"
#include "image/store.hpp"

// The names of a store's images. An image exists from the moment that its record does.
namespace ironctl {

struct StoredLayer {
  Digest digest;
  uint64_t size;
  std::string media_type;
  Digest diff_id;
};

struct ImageRecord {
  std::string name;  // as it was given
  Digest config;     // which is also the image's id
  Digest rootfs;
  Platform platform;
  std::vector<std::string> env;
  std::vector<StoredLayer> layers;

  [[nodiscard]] uint64_t size() const;
};

struct ImageListing {
  std::vector<ImageRecord> images;
  std::vector<std::string> faults;  // one for each record that cannot be read
};

ImageListing list_images(const Store& store);
// Also finds what podman has named localhost/NAME.
std::optional<ImageRecord> find_image(const Store& store, const std::string& name);
// Throws unless an image may be given this name.
void validate_image_name(const std::string& name);

// These need the store's lock.
void save_image(const Store& store, const ImageRecord& record);
// False if there is no such name. It works on a damaged record too.
bool forget_image(const Store& store, const std::string& name);

struct Collected {
  size_t removed = 0;
  size_t in_use = 0;
};
// Removes the blobs and rootfs directories that no image has, other than `spared` ones and those in use.
Collected collect_garbage(const Store& store, const std::vector<std::string>& spared);

}  // namespace ironctl
