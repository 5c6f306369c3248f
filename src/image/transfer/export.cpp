#include "image/transfer/export.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "image/image.hpp"
#include "image/transfer/tar_writer.hpp"
#include "image/unpack/digest.hpp"

namespace ironctl {
namespace {

Json descriptor(std::string_view type, const Digest& digest, uint64_t size) {
  return {{"mediaType", type}, {"digest", digest.text()}, {"size", size}};
}

// `docker load` reads only this, unless it has containerd's store.
std::string docker_manifest(const ImageRecord& image, const std::string& name) {
  Json layers = Json::array();
  for (const StoredLayer& layer : image.layers) layers.push_back("blobs/sha256/" + layer.digest.hex());
  // A name with a digest is no tag.
  const Json tags = contains(name, "@") ? Json::array() : Json::array({name});
  return Json::array(
             {{{"Config", "blobs/sha256/" + image.config.hex()}, {"RepoTags", tags}, {"Layers", layers}}})
      .dump();
}

// The manifest is made anew, because a Docker archive has none and Docker's own is not OCI's.
void write_archive(int fd, const ImageRecord& image, const std::map<std::string, Blob>& blobs,
                   const TransferOptions& options) {
  Json layers = Json::array();
  for (const StoredLayer& layer : image.layers)
    layers.push_back(descriptor(layer.media_type, layer.digest, layer.size));
  const std::string manifest = Json{
      {"schemaVersion", 2},
      {"mediaType", kOciManifest},
      {"config", descriptor(kOciConfig, image.config, blobs.at(image.config.hex()).size)},
      {"layers", layers}}.dump();
  Json entry = descriptor(kOciManifest, digest_of(manifest), manifest.size());
  const std::string name = Reference::parse(image.name).full();
  entry["annotations"] = {{"org.opencontainers.image.ref.name", name}, {"io.containerd.image.name", name}};

  TarWriter tar(fd);
  tar.add("oci-layout", R"({"imageLayoutVersion":"1.0.0"})");
  tar.add("index.json",
          Json{{"schemaVersion", 2}, {"mediaType", kOciIndex}, {"manifests", Json::array({entry})}}.dump());
  tar.add("manifest.json", docker_manifest(image, name));
  tar.add("blobs/sha256/" + digest_of(manifest).hex(), manifest);
  uint64_t done = 0;
  for (const auto& [hex, blob] : blobs) {
    tar.begin({.name = "blobs/sha256/" + hex, .mode = 0644, .size = blob.size});
    FileSource bytes(blob.file.get(), 0, blob.size);
    ObservedSource written(bytes, [&](std::string_view piece) {
      tar.write(piece);
      options.progress("Exporting", done += piece.size(), image.size());
    });
    if (const Digest found = HashingSource(written).finish(); found.hex() != hex)
      fail_for_digest(Digest::from_hex(hex), found);
  }
  tar.finish();
}

}  // namespace

void export_image(const Store& store, const std::string& name, const std::string& path,
                  const TransferOptions& options) {
  if (name == kBuiltinImage || name == kHostImage)
    throw Error(fmt::format("the image {} needs no export: every ironctl has it", name));
  // Opened under the lock, and readable afterwards whatever is removed.
  Fd lock = store.lock();
  const auto image = find_image(store, name);
  if (!image) fail_for_unknown_image(store, name);
  std::map<std::string, Blob> blobs;
  blobs[image->config.hex()] = Blob::of_file(store.blobs_path() + "/" + image->config.hex());
  for (const StoredLayer& layer : image->layers)
    blobs[layer.digest.hex()] = Blob::of_file(store.blobs_path() + "/" + layer.digest.hex());
  lock.reset();

  FileStatus status{};
  if (path == "-" || (::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
    const Fd stream = path == "-" ? duplicate(STDOUT_FILENO) : open_at(AT_FDCWD, path, O_WRONLY);
    if (::isatty(stream.get()) != 0)
      throw Error("an archive cannot be written to a terminal. Redirect it, or name a file");
    return write_archive(stream.get(), *image, blobs, options);
  }
  replace_file(exists(path) ? real_path(path) : path, 0666,
               [&](const Fd& file) { write_archive(file.get(), *image, blobs, options); });
}

}  // namespace ironctl
