#include "image/transfer/installer.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "image/unpack/decompress.hpp"
#include "image/unpack/digest.hpp"
#include "image/unpack/furnish.hpp"
#include "image/unpack/read_ahead.hpp"

namespace ironctl {
namespace {

std::string layer_type(Compression compression) {
  if (compression == Compression::kXz || compression == Compression::kBzip2)
    throw Error("a layer must be gzip, zstd or a plain tar");
  return fmt::format("{}{}", kOciLayer,
                     compression == Compression::kGzip   ? "+gzip"
                     : compression == Compression::kZstd ? "+zstd"
                                                         : "");
}

// One thread reads, inflates and hashes, while this one writes the files.
Digest unpack(Source& blob, Compression compression, const Digest& diff_id, const UnpackLimits& limits,
              RootfsBuilder* builder) {
  const std::unique_ptr<Source> plain = decompress(blob, compression);
  uint64_t total = 0;
  ObservedSource bounded(*plain, [&](std::string_view bytes) { limits.check_stream(total += bytes.size()); });
  HashingSource hashed(bounded);
  if (builder != nullptr) {
    ReadAhead ahead(hashed);
    TarReader tar(ahead);
    builder->apply_layer(tar);
    ahead.drain();
  }
  return hashed.finish_padded(diff_id);
}

}  // namespace

Blob Blob::of_file(const std::string& path) {
  Fd file = open_at(AT_FDCWD, path, O_RDONLY);
  const auto size = static_cast<uint64_t>(status_of(file).st_size);
  return {std::move(file), 0, size};
}

Installer::Installer(const Store& store, const TransferOptions& options)
    : store_(store), options_(options), staging_(store.stage()), present_(list_images(store).images) {
  make_dirs(staging_->path() + "/blobs");
}

Fd Installer::scratch_file() const {
  const std::string path = staging_->path() + "/scratch";
  Fd file = open_at(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL);
  ::unlink(path.c_str());
  return file;
}

std::string Installer::staged_path(const Digest& digest) const {
  return staging_->path() + "/blobs/" + digest.hex();
}

// Linked, so that a prune meanwhile cannot take it away.
bool Installer::stage_from_store(const Digest& digest) const {
  const std::string path = staged_path(digest);
  if (exists(path)) return true;
  if (::link((store_.blobs_path() + "/" + digest.hex()).c_str(), path.c_str()) < 0) return false;
  const Blob blob = Blob::of_file(path);
  FileSource bytes(blob.file.get(), 0, blob.size);
  if (HashingSource(bytes).finish() == digest) return true;
  check(::unlink(path.c_str()), "remove", path);
  return false;
}

bool Installer::is_verified_pair(const Digest& digest, const Digest& diff_id) const {
  for (const ImageRecord& image : present_) {
    for (const StoredLayer& layer : image.layers) {
      if (layer.digest == digest && layer.diff_id == diff_id) return true;
    }
  }
  return false;
}

StoredLayer Installer::take_layer(const LayerPlan& plan, const Digest& diff_id, const std::string& step,
                                  RootfsBuilder* builder) {
  const Blob blob = plan.open();
  if (plan.descriptor && plan.descriptor->size != blob.size) {
    throw Error(
        fmt::format("it has {} bytes, but its size should be {}: it is cut off or was changed, and cannot "
                    "match its digest",
                    blob.size, plan.descriptor->size));
  }
  const Compression compression = detect_compression(blob.file.get(), blob.offset, blob.size);
  const std::string type = layer_type(compression);
  const auto expected = plan.descriptor                     ? std::optional(plan.descriptor->digest)
                        : compression == Compression::kNone ? std::optional(diff_id)
                                                            : std::nullopt;

  // The blob is kept for export.
  const std::string copy_path = staging_->path() + "/incoming";
  const Fd copy = expected && stage_from_store(*expected)
                      ? Fd()
                      : open_at(AT_FDCWD, copy_path, O_WRONLY | O_CREAT | O_TRUNC);
  FileSource file(blob.file.get(), blob.offset, blob.size);
  uint64_t done = 0;
  ObservedSource copied(file, [&](std::string_view bytes) {
    if (copy) write_all(copy.get(), bytes, "to the store");
    options_.progress(step, done += bytes.size(), blob.size);
  });
  HashingSource hashed(copied);
  const auto verified_digest = [&] {
    Digest found = hashed.finish();
    if (expected && found != *expected) fail_for_digest(*expected, found);
    return found;
  };

  std::optional<Digest> content;
  try {
    if (builder != nullptr || !expected || !is_verified_pair(*expected, diff_id))
      content = unpack(hashed, compression, diff_id, options_.limits, builder);
  } catch (const Error& error) {
    // If the data made no sense, a wrong digest is the deeper cause.
    if (error.code() == 0) verified_digest();
    throw;
  }
  const Digest digest = verified_digest();
  if (content && *content != diff_id) fail_for_digest(diff_id, *content);
  if (copy) check(::rename(copy_path.c_str(), staged_path(digest).c_str()), "keep the layer");
  return {digest, blob.size, type, diff_id};
}

void Installer::add(const ImagePlan& plan) {
  for (const std::string& name : plan.names) validate_image_name(name);
  const ImageConfig& config = plan.config;
  if (plan.layers.size() != config.diff_ids.size()) {
    throw Error(fmt::format("the manifest has {} layers, but the config has {} diff_ids", plan.layers.size(),
                            config.diff_ids.size()));
  }
  ImageRecord record{"", digest_of(config.bytes), chain_id(config.diff_ids), config.platform, config.env, {}};
  const auto [root, first_of_its_kind] =
      roots_.emplace(record.rootfs.hex(), store_.lease(record.rootfs.hex()));
  std::optional<RootfsBuilder> builder;
  if (first_of_its_kind && !root->second)
    builder.emplace(staging_->path() + "/" + root->first, options_.limits);

  for (size_t i = 0; i < plan.layers.size(); ++i) {
    try {
      const std::string step =
          fmt::format("{} layer {}/{}", builder ? "Unpacking" : "Verifying", i + 1, plan.layers.size());
      record.layers.push_back(
          take_layer(plan.layers[i], config.diff_ids[i], step, builder ? &*builder : nullptr));
    } catch (const Error& error) {
      throw error.within(plan.layers[i].label);
    }
  }
  if (builder) {
    furnish(*builder);
    builder->finish();
  }
  if (!stage_from_store(record.config)) write_file(staged_path(record.config), config.bytes);
  for (const std::string& name : plan.names) {
    record.name = name;
    added_.push_back({record, builder.has_value()});
  }
}

std::vector<Installed> Installer::publish() {
  // Or a power cut could leave an image whose files are empty. One call is far cheaper than one for each
  // file.
  check(::syncfs(open_dir(staging_->path()).get()), "flush", staging_->path());
  const Fd lock = store_.lock();
  make_dirs(store_.blobs_path());
  const Fd staged = open_dir(staging_->path() + "/blobs");
  const Fd blobs = open_dir(store_.blobs_path());
  for (const std::string& name : list_dir(staged.get())) {
    check(::renameat(staged.get(), name.c_str(), blobs.get(), name.c_str()), "publish the blob", name);
  }
  for (const auto& [id, lease] : roots_) {
    if (!lease) store_.publish_rootfs(staging_->path() + "/" + id, id);
  }
  check(::fsync(blobs.get()), "flush", store_.blobs_path());
  for (const auto& root : roots_) {
    const std::string directory = HostPath(store_.rootfs_path(root.first)).parent();
    check(::fsync(open_dir(directory).get()), "flush", directory);
  }
  // Last: up to here, a kill leaves only things that have no name, for `image prune`.
  for (const Installed& image : added_) save_image(store_, image.record);
  return added_;
}

void unpack_stored(const Store& store, const std::string& name, const TransferOptions& options) {
  const std::optional<ImageRecord> image = find_image(store, name);
  if (!image) return;
  const auto blob = [&](const Digest& digest) { return store.blobs_path() + "/" + digest.hex(); };
  try {
    ImagePlan plan{.config = ImageConfig::parse(read_file(blob(image->config)), image->platform)};
    for (const StoredLayer& layer : image->layers) {
      plan.layers.push_back({"layer " + layer.digest.text(),
                             Descriptor{layer.media_type, layer.digest, layer.size},
                             [path = blob(layer.digest)] { return Blob::of_file(path); }});
    }
    Installer installer(store, options);
    installer.add(plan);
    installer.publish();
  } catch (const Error& error) {
    throw Error(fmt::format("the image {} cannot be unpacked ({}). Import, pull or build it again",
                            quote(name), error.what()));
  }
}

}  // namespace ironctl
