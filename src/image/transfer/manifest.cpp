#include "image/transfer/manifest.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "image/unpack/digest.hpp"

namespace ironctl {
namespace {

// Bounds both the depth of nested indexes and their breadth.
constexpr int kMostDocuments = 64;

Platform platform_of(const Json& object) {
  return {text_member(object, "os"), text_member(object, "architecture"), text_member(object, "variant")};
}

const Json& list_of(const Json& object, std::string_view key) {
  const Json& list = member(object, key);
  if (!list.is_null() && !list.is_array()) throw Error(fmt::format("the image's {} is not a list", key));
  return list;
}

std::string plain_text(const Json& value) {
  if (!value.is_string() || contains(value.get_ref<const std::string&>(), {"\0", 1})) {
    throw Error(fmt::format("the image's config has {} where it needs text", quote(dump_json(value))));
  }
  return value;
}

Descriptor descriptor_of(const Json& json) {
  const Digest digest = Digest::parse(text_member(json, "digest"));
  if (!member(json, "size").is_number_unsigned())
    throw Error(fmt::format("the descriptor of {} has no size", digest.text()));
  const Json& annotations = member(json, "annotations");
  Descriptor descriptor{text_member(json, "mediaType"),
                        digest,
                        json["size"],
                        {},
                        text_member(annotations, "io.containerd.image.name"),
                        {}};
  if (descriptor.name.empty())
    descriptor.name = text_member(annotations, "org.opencontainers.image.ref.name");
  if (member(json, "platform").is_object()) descriptor.platform = platform_of(json["platform"]);
  if (member(json, "data").is_string()) {
    descriptor.embedded = from_base64(text_member(json, "data"));
    descriptor.verify(*descriptor.embedded);
  }
  return descriptor;
}

bool is_layer_type(std::string_view type) {
  return type.empty() ||
         (!contains(type, "encrypted") && (type.starts_with("application/vnd.oci.image.layer.") ||
                                           type.starts_with("application/vnd.docker.image.rootfs.")));
}

[[noreturn]] void fail_for_artifact(std::string_view type) {
  throw Error(fmt::format("this is no container image, but an artifact with a part of type {}", quote(type)));
}

class Resolver {
 public:
  Resolver(const Platform& wanted, const DocumentSource& source) : wanted_(wanted), source_(source) {}

  Manifest from_entries(std::vector<Descriptor> entries) {
    if (entries.empty()) throw Error("the index lists no image");
    std::stable_sort(entries.begin(), entries.end(),
                     [&](const Descriptor& a, const Descriptor& b) { return rank(a) < rank(b); });
    std::vector<std::string> offered;
    const Descriptor* absent = nullptr;
    for (const Descriptor& entry : entries) {
      if (entry.platform && !entry.platform->same_family(wanted_)) {
        offered.push_back(entry.platform->text());
      } else if (!entry.embedded && !source_.has(entry)) {
        absent = &entry;
      } else {
        try {
          return from_document(parse_json(read(entry)));
        } catch (const Error& error) {
          if (error.code() != ENOEXEC || &entry == &entries.back()) throw;
        }
      }
    }
    if (absent != nullptr)
      throw Error(fmt::format("the manifest {} for {} is missing", absent->digest.text(), wanted_.text()));
    fail_for_platform(join(offered, ", "), wanted_);
  }

  Manifest from_document(const Json& document) {
    if (member(document, "schemaVersion") == 1)
      throw Error("this image has Docker's schema 1, which is obsolete. Push it again with a newer tool");
    if (document.contains("manifests")) return from_entries(index_entries(document));
    if (!document.contains("config")) throw Error("a manifest of this image names no config");
    Descriptor config = descriptor_of(document["config"]);
    if (config.media_type.empty()) config.media_type = kOciConfig;
    if (config.media_type != kOciConfig && config.media_type != kDockerConfig) {
      fail_for_artifact(config.media_type);
    }
    std::vector<Descriptor> layers;
    for (const Json& layer : list_of(document, "layers")) {
      if (!is_layer_type(layers.emplace_back(descriptor_of(layer)).media_type))
        fail_for_artifact(layers.back().media_type);
    }
    return {ImageConfig::parse(read(config), wanted_), layers};
  }

 private:
  // The very platform first, then another variant of it, then an entry that does not say.
  [[nodiscard]] int rank(const Descriptor& entry) const {
    return !entry.platform ? 2 : entry.platform->text() == wanted_.text() ? 0 : 1;
  }

  std::string read(const Descriptor& descriptor) {
    if (++documents_ > kMostDocuments)
      throw Error(fmt::format("the image's indexes lead through more than {} documents", kMostDocuments));
    if (descriptor.size > kMaxDocument)
      throw Error(fmt::format("the document {} is larger than the limit of 4 MiB", descriptor.digest.text()));
    std::string bytes = descriptor.embedded ? *descriptor.embedded : source_.read(descriptor);
    descriptor.verify(bytes);
    return bytes;
  }

  const Platform& wanted_;
  const DocumentSource& source_;
  int documents_ = 0;
};

}  // namespace

void fail_for_platform(const std::string& offered, const Platform& wanted) {
  throw Error(
      fmt::format(
          "the image has the wrong architecture: it is for {}, and not for {}. Get the right one, or pass "
          "--platform to keep it for another machine",
          offered, wanted.text()),
      ENOEXEC);
}

void fail_for_digest(const Digest& expected, const Digest& found) {
  throw Error(
      fmt::format(
          "wrong digest: {} was expected, but the content has {}. It is damaged or was changed; get it again",
          expected.text(), found.text()),
      EBADMSG);
}

void Descriptor::verify(std::string_view bytes) const {
  if (const Digest found = digest_of(bytes); found != digest) fail_for_digest(digest, found);
  if (bytes.size() != size)
    throw Error(fmt::format("{} has {} bytes, but its descriptor gives the size {}", digest.text(),
                            bytes.size(), size));
}

ImageConfig ImageConfig::parse(std::string bytes, const Platform& wanted) {
  const Json json = parse_json(bytes);
  if (!member(json, "rootfs").is_object()) throw Error("the image's config has no rootfs");
  ImageConfig config{.bytes = std::move(bytes), .platform = platform_of(json)};
  if (config.platform.os.empty()) config.platform.os = wanted.os;
  if (config.platform.architecture.empty()) config.platform.architecture = wanted.architecture;
  // In the form in which its record will be read back.
  config.platform = Platform::parse(config.platform.text());
  if (!config.platform.same_family(wanted)) fail_for_platform(config.platform.text(), wanted);
  for (const Json& id : list_of(json["rootfs"], "diff_ids"))
    config.diff_ids.push_back(Digest::parse(plain_text(id)));
  if (config.diff_ids.size() > kMaxLayers)
    throw Error(fmt::format("the image has more than the limit of {} layers", kMaxLayers));
  const Json& run = member(json, "config");
  for (const Json& variable : list_of(run, "Env")) config.env.push_back(plain_text(variable));
  if (join(config.env, " ").size() > kMiB) throw Error("the image's Env is larger than the limit of 1 MiB");

  return config;
}

std::vector<Descriptor> index_entries(const Json& index) {
  std::vector<Descriptor> entries;
  for (const Json& entry : list_of(index, "manifests")) {
    const std::string type = text_member(entry, "mediaType");
    const bool known = type.empty() || type == kOciIndex || type == kOciManifest || type == kDockerIndex ||
                       type == kDockerManifest;
    const bool attestation =
        text_member(member(entry, "platform"), "os") == "unknown" ||
        text_member(member(entry, "annotations"), "vnd.docker.reference.type") == "attestation-manifest";
    if (known && !attestation) entries.push_back(descriptor_of(entry));
  }
  return entries;
}

Manifest resolve_entries(const std::vector<Descriptor>& entries, const Platform& wanted,
                         const DocumentSource& source) {
  return Resolver(wanted, source).from_entries(entries);
}

Manifest resolve_document(const Json& document, const Platform& wanted, const DocumentSource& source) {
  return Resolver(wanted, source).from_document(document);
}

}  // namespace ironctl
