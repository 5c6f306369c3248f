#pragma once

#include <memory>

#include "image/catalog.hpp"
#include "image/transfer/tar_writer.hpp"
#include "wire/tree_stream.hpp"

// Between layers and streams of wire::TreeItem.
namespace ironctl::builder {

struct Layer {
  StoredLayer stored;
  std::string path;

  // Of a plain tar with this digest.
  static Layer of_tar(const std::string& path, const Digest& digest);
};

// Writes a plain tar, from items as RootChanges gives them.
class LayerWriter {
 public:
  explicit LayerWriter(const std::string& path);

  void add(wire::TreeItem item, wire::ItemReader& content);
  // Nothing if it has no item.
  std::optional<Layer> finish();

 private:
  std::string path_;
  Fd file_;
  TarWriter tar_{file_.get()};
  bool is_empty_ = true;
};

// The entries of a tar, which may be compressed. Those of a layer get absolute paths, and its whiteouts
// become kRemoved. Those of an archive are as the sources of a COPY.
void write_layer_items(const std::string& path, int fd);
void write_archive_items(const Fd& archive, wire::ItemWriter& out);
bool is_archive(const Fd& file);

// The files of these layers that are not root's, as kOwner items by their paths. The store has lost those
// owners, unless root unpacked it. It reads every layer, so the answer is kept at `cache`.
std::map<std::string, wire::TreeItem> lost_owners(std::span<const Layer> layers, const std::string& cache);

// Of all but the times, in a file of items.
Digest digest_of_items(const Fd& file);

}  // namespace ironctl::builder
