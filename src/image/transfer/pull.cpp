#include "image/transfer/pull.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "image/transfer/registry.hpp"
#include "image/unpack/digest.hpp"

namespace ironctl {
namespace {

Manifest fetch_manifest(Registry& registry, const Reference& reference, const Platform& platform) {
  const std::string top = registry.manifest(reference.digest.empty() ? reference.tag : reference.digest);
  if (!reference.digest.empty() && digest_of(top).text() != reference.digest)
    fail_for_digest(Digest::parse(reference.digest), digest_of(top));
  const Json document = parse_json(top);
  const auto read = [&](const Descriptor& part) {
    return part.media_type == kOciConfig || part.media_type == kDockerConfig
               ? registry.small_blob(part)
               : registry.manifest(part.digest.text());
  };
  return resolve_document(document, platform, {read, [](const Descriptor& /*part*/) { return true; }});
}

}  // namespace

std::vector<Installed> pull_image(const Store& store, const std::string& name, bool plain_http,
                                  const TransferOptions& options) {
  validate_image_name(name);
  const Reference reference = Reference::parse(name);
  try {
    Registry registry(reference, plain_http);
    const Manifest manifest = fetch_manifest(registry, reference, options.platform);
    Installer installer(store, options);
    ImagePlan plan{.names = {name}, .config = manifest.config};
    uint64_t total = 0;
    for (const Descriptor& layer : manifest.layers) {
      options.limits.check_bytes(layer.size);
      options.limits.check_stream(total += layer.size);
      const std::string step =
          fmt::format("Downloading layer {}/{}", plan.layers.size() + 1, manifest.layers.size());
      const auto open = [&, step] {
        const std::string path = installer.staged_path(layer.digest);
        if (!installer.stage_from_store(layer.digest)) {
          registry.download(layer, open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL),
                            [&](uint64_t done) { options.progress(step, done, layer.size); });
        }
        return Blob::of_file(path);
      };
      plan.layers.push_back({"layer " + layer.digest.text(), layer, open});
    }
    installer.add(plan);
    return installer.publish();
  } catch (const Error& error) {
    throw error.within("cannot pull " + reference.full());
  }
}

}  // namespace ironctl
