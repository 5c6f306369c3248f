#pragma once

#include <map>

#include "image/catalog.hpp"
#include "image/transfer/manifest.hpp"
#include "image/unpack/rootfs_builder.hpp"

namespace ironctl {

// A part of an open file.
struct Blob {
  Fd file;
  uint64_t offset = 0;
  uint64_t size = 0;

  static Blob of_file(const std::string& path);
};

struct TransferOptions {
  Platform platform = Platform::of_this_machine();
  UnpackLimits limits;
  // Never called from two threads at once.
  std::function<void(std::string_view what, uint64_t done, uint64_t total)> progress;
  std::function<void(const std::string&)> remark;
};

struct LayerPlan {
  std::string label;
  // Docker's archives have none, and only the DiffID vouches for the layer.
  std::optional<Descriptor> descriptor;
  std::function<Blob()> open;
};

struct ImagePlan {
  std::vector<std::string> names;
  ImageConfig config;
  std::vector<LayerPlan> layers;
};

struct Installed {
  ImageRecord record;
  bool unpacked;  // false if the store had its files already
};

// Verifies and unpacks images in a staging directory, and then publishes them together.
class Installer {
 public:
  Installer(const Store& store, const TransferOptions& options);

  // A new file with no name, on the store's disk.
  [[nodiscard]] Fd scratch_file() const;
  // Whether the blob is at staged_path(), where it is linked if the store has it undamaged.
  [[nodiscard]] bool stage_from_store(const Digest& digest) const;
  [[nodiscard]] std::string staged_path(const Digest& digest) const;

  void add(const ImagePlan& plan);
  std::vector<Installed> publish();

 private:
  // With no builder it only verifies.
  StoredLayer take_layer(const LayerPlan& plan, const Digest& diff_id, const std::string& step,
                         RootfsBuilder* builder);
  [[nodiscard]] bool is_verified_pair(const Digest& digest, const Digest& diff_id) const;

  const Store& store_;
  const TransferOptions& options_;
  std::unique_ptr<OwnedDir> staging_;
  std::vector<ImageRecord> present_;
  std::vector<Installed> added_;
  // By id: a lease on the store's, or nothing for one that is staged.
  std::map<std::string, Fd> roots_;
};

// Makes the rootfs of an image that the store has only as layers.
void unpack_stored(const Store& store, const std::string& name, const TransferOptions& options);

}  // namespace ironctl
