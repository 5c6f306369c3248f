#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/json.hpp"
#include "base/units.hpp"
#include "image/platform.hpp"
#include "image/reference.hpp"

// The JSON documents of an image, in OCI's form and Docker's.
namespace ironctl {

constexpr size_t kMaxDocument = 4 * kMiB;
constexpr size_t kMaxLayers = 1024;

constexpr std::string_view kOciIndex = "application/vnd.oci.image.index.v1+json";
constexpr std::string_view kOciManifest = "application/vnd.oci.image.manifest.v1+json";
constexpr std::string_view kOciConfig = "application/vnd.oci.image.config.v1+json";
constexpr std::string_view kOciLayer = "application/vnd.oci.image.layer.v1.tar";
constexpr std::string_view kDockerConfig = "application/vnd.docker.container.image.v1+json";
constexpr std::string_view kDockerIndex = "application/vnd.docker.distribution.manifest.list.v2+json";
constexpr std::string_view kDockerManifest = "application/vnd.docker.distribution.manifest.v2+json";

struct Descriptor {
  std::string media_type;
  Digest digest;
  uint64_t size;
  std::optional<Platform> platform;
  std::string name;  // from its annotations: a whole name, a bare tag, or nothing
  std::optional<std::string> embedded;

  // Throws unless these are the bytes that it describes.
  void verify(std::string_view bytes) const;
};

struct ImageConfig {
  std::string bytes;
  Platform platform;
  std::vector<Digest> diff_ids;
  std::vector<std::string> env;

  // An image for another platform is an Error with the code ENOEXEC.
  static ImageConfig parse(std::string bytes, const Platform& wanted);
};

struct Manifest {
  ImageConfig config;
  std::vector<Descriptor> layers;
};

// Where documents come from: a layout, or a registry.
struct DocumentSource {
  std::function<std::string(const Descriptor&)> read;
  // An archive may hold only some of the platforms that it lists.
  std::function<bool(const Descriptor&)> has;
};

// The entries that are images or indexes. Attestations and unknown types are left out.
std::vector<Descriptor> index_entries(const Json& index);

// Follows an index down to the platform's manifest, verifying each document on the way.
Manifest resolve_entries(const std::vector<Descriptor>& entries, const Platform& wanted,
                         const DocumentSource& source);
Manifest resolve_document(const Json& document, const Platform& wanted, const DocumentSource& source);

[[noreturn]] void fail_for_platform(const std::string& offered, const Platform& wanted);
[[noreturn]] void fail_for_digest(const Digest& expected, const Digest& found);

}  // namespace ironctl
