#include "image/catalog.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "image/image.hpp"

namespace ironctl {
namespace {

constexpr int kRecordFormat = 1;
constexpr std::string_view kSuffix = ".json";

std::string record_path(const Store& store, const std::string& name) {
  std::string file = Reference::parse(name).full();
  std::replace(file.begin(), file.end(), '/', '+');
  return fmt::format("{}/images/{}{}", store.path(), file, kSuffix);
}

std::string existing_record_path(const Store& store, const std::string& name) {
  if (std::string path = record_path(store, name); exists(path)) return path;
  if (Reference::parse(name).host != "docker.io" || name.starts_with("docker.io/")) return {};
  std::string path = record_path(store, "localhost/" + name);
  return exists(path) ? path : "";
}

ImageRecord read_record(const std::string& path) {
  try {
    const Json json = parse_json(read_file(path));
    if (json.at("version") != kRecordFormat) throw Error("a later ironctl wrote it");
    const auto digest = [](const Json& object, std::string_view key) {
      return Digest::parse(text_member(object, key));
    };
    ImageRecord record{json.at("name"),
                       digest(json, "config"),
                       digest(json, "rootfs"),
                       Platform::parse(text_member(json, "platform")),
                       json.at("env"),

                       {}};
    for (const Json& layer : json.at("layers")) {
      record.layers.push_back(
          {digest(layer, "digest"), layer.at("size"), layer.at("media_type"), digest(layer, "diff_id")});
    }
    return record;
  } catch (const std::exception& error) {
    throw Error(fmt::format("the image record {} cannot be read ({}). Import that image again, or remove it",
                            path, error.what()));
  }
}

}  // namespace

uint64_t ImageRecord::size() const {
  uint64_t total = 0;
  for (const StoredLayer& layer : layers) total += layer.size;
  return total;
}

ImageListing list_images(const Store& store) {
  ImageListing listing;
  for (const std::string& file : list_dir_if_exists(store.path() + "/images")) {
    try {
      if (file.ends_with(kSuffix)) listing.images.push_back(read_record(store.path() + "/images/" + file));
    } catch (const Error& error) {
      listing.faults.emplace_back(error.what());
    }
  }
  return listing;
}

std::optional<ImageRecord> find_image(const Store& store, const std::string& name) {
  const std::string path = existing_record_path(store, name);
  if (path.empty()) return std::nullopt;
  return read_record(path);
}

void validate_image_name(const std::string& name) {
  for (const std::string_view reserved : {kBuiltinImage, kHostImage}) {
    if (Reference::parse(name).full() == Reference::parse(reserved).full()) {
      throw Error(fmt::format("the name {} is ironctl's own. Choose another with --tag", reserved));
    }
  }
}

void save_image(const Store& store, const ImageRecord& record) {
  Json layers = Json::array();
  for (const StoredLayer& layer : record.layers) {
    layers.push_back({{"digest", layer.digest.text()},
                      {"size", layer.size},
                      {"media_type", layer.media_type},
                      {"diff_id", layer.diff_id.text()}});
  }
  const Json json{{"version", kRecordFormat},
                  {"name", record.name},
                  {"config", record.config.text()},
                  {"rootfs", record.rootfs.text()},
                  {"platform", record.platform.text()},
                  {"env", record.env},
                  {"layers", layers}};
  make_dirs(store.path() + "/images");
  replace_file(record_path(store, record.name), dump_json(json));
}

bool forget_image(const Store& store, const std::string& name) {
  const std::string path = existing_record_path(store, name);
  return !path.empty() && check(::unlink(path.c_str()), "remove", path) == 0;
}

Collected collect_garbage(const Store& store, const std::vector<std::string>& spared) {
  const ImageListing listing = list_images(store);
  // What a damaged record needs cannot be told from garbage.
  if (!listing.faults.empty()) throw Error(listing.faults[0]);
  std::set<std::string> roots(spared.begin(), spared.end());
  std::set<std::string> blobs;
  for (const ImageRecord& image : listing.images) {
    roots.insert(image.rootfs.hex());
    blobs.insert(image.config.hex());
    for (const StoredLayer& layer : image.layers) blobs.insert(layer.digest.hex());
  }
  Collected collected;
  for (const std::string& name : list_dir_if_exists(store.blobs_path())) {
    if (blobs.contains(name)) continue;
    remove_tree(AT_FDCWD, store.blobs_path() + "/" + name);
    ++collected.removed;
  }
  // The draft of a record, if an import was killed while it wrote that.
  for (const std::string& name : list_dir_if_exists(store.path() + "/images")) {
    if (name.ends_with(".tmp")) remove_tree(AT_FDCWD, store.path() + "/images/" + name);
  }

  store.sweep();
  for (const std::string& id : list_dir_if_exists(store.rootfs_path(""))) {
    if (!roots.contains(id)) ++(store.remove_rootfs(id) ? collected.removed : collected.in_use);
  }
  return collected;
}

}  // namespace ironctl
