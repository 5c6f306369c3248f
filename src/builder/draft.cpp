#include "builder/draft.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "image/image.hpp"
#include "image/transfer/manifest.hpp"
#include "image/unpack/digest.hpp"

namespace ironctl::builder {
namespace {

std::string time_of_writing(const std::string& path) {
  const time_t written = status_of(open_at(AT_FDCWD, path, O_PATH)).st_mtime;
  tm parts{};
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&written, &parts)));
  return text;
}

void put_blob(const std::string& from, const std::string& to) {
  // Linux lets nobody link another user's file, and the cache may be on another disk.
  if (::link(from.c_str(), to.c_str()) < 0)
    copy_content(open_at(AT_FDCWD, from, O_RDONLY), open_at(AT_FDCWD, to, O_WRONLY | O_CREAT | O_EXCL), from);
  check(::fdatasync(open_at(AT_FDCWD, to, O_RDONLY).get()), "flush", to);
}

}  // namespace

Draft Draft::on_scratch() {
  const Platform platform = Platform::of_this_machine();
  return {
      .base = std::string(kScratchImage),
      .rootfs_id = std::string(kScratchImage),
      .config = {{"architecture", platform.architecture}, {"os", platform.os}, {"config", Json::object()}}};
}

Draft Draft::on_builtin() {
  Draft draft = on_scratch();
  draft.base = kBuiltinImage;
  draft.rootfs_id = builtin_rootfs_id();
  draft.add_step("BusyBox",
                 Layer::of_tar(real_path(bundled_file("builtin.tar")), Digest::from_hex(draft.rootfs_id)));
  draft.base_layers = 1;
  return draft;
}

Draft Draft::on(const Store& store, const ImageRecord& image) {
  const auto blob = [&](const Digest& digest) { return store.blobs_path() + "/" + digest.hex(); };
  Draft draft{
      image.name, image.rootfs.hex(), parse_json(read_file(blob(image.config))), {}, image.layers.size()};
  for (const StoredLayer& layer : image.layers) draft.layers.push_back({layer, blob(layer.digest)});
  if (!draft.settings().is_object()) draft.settings() = Json::object();
  // Tools match the history's entries to the layers.
  if (Json& history = draft.config["history"]; !history.is_array() || history.empty())
    history = Json(image.layers.size(), Json::object());
  for (const char* dockers : {"container", "container_config", "docker_version"}) draft.config.erase(dockers);
  return draft;
}

std::map<std::string, std::string> Draft::variables() const {
  std::map<std::string, std::string> all;
  for (const std::string entry : member(member(config, "config"), "Env"))
    all[variable_name(entry)] = entry.substr(std::min(variable_name(entry).size() + 1, entry.size()));
  return all;
}

void Draft::set_variable(const std::string& name, const std::string& value) {
  Json& entries = settings()["Env"];
  const auto old =
      std::ranges::find_if(entries, [&](const Json& entry) { return variable_name(entry) == name; });
  old == entries.end() ? entries.push_back(name + "=" + value) : void(*old = name + "=" + value);
}

void Draft::add_step(const std::string& description, const std::optional<Layer>& layer) {
  constexpr size_t kLongestDescription = 2000;
  Json entry{{"created_by", description.substr(0, kLongestDescription)}};
  if (layer) {
    layers.push_back(*layer);
    // Not the present, so that a build which finds all in its cache gives the very same image.
    config["created"] = time_of_writing(layer->path);
  } else {
    entry["empty_layer"] = true;
  }
  if (config.contains("created")) entry["created"] = config["created"];
  config["history"].push_back(std::move(entry));
}

ImageRecord Draft::publish(const Store& store, const std::string& name) const {
  if (layers.empty()) throw Error("the image would have no file at all");
  Json whole = config;
  whole["rootfs"] = {{"type", "layers"}, {"diff_ids", Json::array()}};
  for (const Layer& layer : layers) whole["rootfs"]["diff_ids"].push_back(layer.stored.diff_id.text());
  const ImageConfig checked = ImageConfig::parse(dump_json(whole), Platform::of_this_machine());
  ImageRecord record{
      name, digest_of(checked.bytes), chain_id(checked.diff_ids), checked.platform, checked.env, {}};

  const auto staging = store.stage();
  const std::string config_path = staging->path() + "/config";
  write_file(config_path, checked.bytes);
  std::map<std::string, std::string> sources{{record.config.hex(), config_path}};
  for (const Layer& layer : layers) {
    record.layers.push_back(layer.stored);
    sources[layer.stored.digest.hex()] = layer.path;
  }
  const Fd lock = store.lock();
  std::erase_if(sources, [&](const auto& blob) { return exists(store.blobs_path() + "/" + blob.first); });
  for (const auto& [hex, path] : sources) put_blob(path, absolute_path(hex, staging->path()));
  make_dirs(store.blobs_path());
  for (const auto& [hex, path] : sources) {
    check(
        ::rename(absolute_path(hex, staging->path()).c_str(), absolute_path(hex, store.blobs_path()).c_str()),
        "publish the blob", hex);
  }
  if (!sources.empty()) check(::fsync(open_dir(store.blobs_path()).get()), "flush", store.blobs_path());
  save_image(store, record);
  return record;
}

}  // namespace ironctl::builder
