#include "builder/features.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "image/transfer/registry.hpp"
#include "image/unpack/decompress.hpp"
#include "image/unpack/digest.hpp"
#include "image/unpack/rootfs_builder.hpp"

namespace ironctl::builder {
namespace {

constexpr size_t kMostFeatures = 100;
constexpr UnpackLimits kFeatureLimits{.bytes = 256 * kMiB, .entries = 10'000};

// Without its tag or digest, as other features name it.
std::string feature_id(const std::string& reference) {
  return to_lower(reference.substr(
      0, reference.find_first_of(":@", reference.substr(0, reference.find('@')).rfind('/') + 1)));
}

std::string download_feature(Workshop& workshop, const std::string& name) {
  const Policy& policy = workshop.factory.policy();
  if (!policy.pull_missing)
    throw Error(
        "the policy forbids pulling. Allow that with --pull missing, or copy the feature into the project");
  const Reference reference = Reference::parse(name);
  Registry registry(reference, policy.plain_http);
  const std::string manifest = registry.manifest(reference.digest.empty() ? reference.tag : reference.digest);
  if (!reference.digest.empty() && digest_of(manifest).text() != reference.digest)
    fail_for_digest(Digest::parse(reference.digest), digest_of(manifest));
  const Json layers = member(parse_json(manifest), "layers");
  if (!layers.is_array() || layers.size() != 1 || !member(layers[0], "size").is_number_unsigned())
    throw Error("it is no feature");
  const Descriptor layer{"", Digest::parse(text_member(layers[0], "digest")), layers[0]["size"]};
  kFeatureLimits.check_bytes(layer.size);

  const Fd file = open_at(AT_FDCWD, workshop.cache.scratch_path(), O_RDWR | O_CREAT | O_EXCL);
  registry.download(layer, file, [](uint64_t /*done*/) {});
  FileSource bytes(file.get(), 0, layer.size);
  HashingSource hashed(bytes);
  const std::unique_ptr<Source> plain = decompress(hashed, detect_compression(file.get(), 0, layer.size));
  TarReader tar(*plain);
  std::string directory = workshop.cache.scratch_path();
  RootfsBuilder files(directory, kFeatureLimits);
  files.apply_layer(tar);
  files.finish();
  if (const Digest found = hashed.finish(); found != layer.digest) fail_for_digest(layer.digest, found);
  return directory;
}

std::map<std::string, std::string> options_of(const Json& description, const Json& chosen) {
  Json values = Json::object();
  for (const auto& [name, option] : member(description, "options").items())
    values[name] = member(option, "default");
  if (chosen.is_object()) values.update(chosen);
  if (chosen.is_string()) values["version"] = chosen;
  std::map<std::string, std::string> options;
  for (const auto& [name, value] : values.items()) {
    std::string variable = name;
    for (char& letter : variable)
      letter = std::isalnum(static_cast<unsigned char>(letter)) != 0 ? static_cast<char>(std::toupper(letter))
                                                                     : '_';
    options[variable] = value.is_string() ? value.get<std::string>()
                        : value.is_null() ? ""
                                          : dump_json(value);
  }
  return options;
}

bool must_follow(const Feature& later, const Feature& earlier) {
  const auto names_it = [&](const std::string& reference) {
    return feature_id(reference) == feature_id(earlier.reference);
  };
  for (const auto& dependency : member(later.description, "dependsOn").items()) {
    if (names_it(dependency.key())) return true;
  }
  return std::ranges::any_of(member(later.description, "installsAfter"),
                             [&](const Json& other) { return other.is_string() && names_it(other); });
}

std::vector<Feature> in_order(std::vector<Feature> waiting, const Json& preferred) {
  const auto rank = [&](const Feature& feature) {
    const auto is_it = [&](const Json& name) {
      return name.is_string() && feature_id(name) == feature_id(feature.reference);
    };
    return std::pair(std::distance(preferred.begin(), std::ranges::find_if(preferred, is_it)),
                     feature.reference);
  };
  std::ranges::stable_sort(waiting, {}, rank);
  std::vector<Feature> ordered;
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(waiting, [&](const Feature& feature) {
      return std::ranges::none_of(
          waiting, [&](const Feature& other) { return &other != &feature && must_follow(feature, other); });
    });
    if (ready == waiting.end())
      throw Error(fmt::format("the feature {} must be installed after itself", quote(waiting[0].reference)));
    ordered.push_back(std::move(*ready));
    waiting.erase(ready);
  }
  return ordered;
}

}  // namespace

std::vector<Feature> gather_features(Workshop& workshop, const Json& settings, const Context& project,
                                     const std::string& folder) {
  std::vector<std::pair<std::string, Json>> wanted;
  const auto want = [&](const Json& list) {
    for (const auto& [reference, options] : list.items()) {
      const auto is_it = [&, &name = reference](const auto& other) {
        return feature_id(other.first) == feature_id(name);
      };
      if (options != false && std::ranges::none_of(wanted, is_it)) wanted.emplace_back(reference, options);
    }
    if (wanted.size() > kMostFeatures)
      throw Error(fmt::format("there are more than the limit of {} features", kMostFeatures));
  };
  want(member(settings, "features"));
  std::vector<Feature> features;
  for (size_t next = 0; next < wanted.size(); ++next) {
    Feature feature{wanted[next].first};
    try {
      feature.directory = feature.reference.starts_with('.')
                              ? project.locate(absolute_path(feature.reference, folder))
                              : download_feature(workshop, feature.reference);
      const std::optional<std::string> text = Context(feature.directory).read("devcontainer-feature.json");
      if (!text) throw Error("it has no devcontainer-feature.json");
      feature.description = parse_typed_json(*text);
      feature.options = options_of(feature.description, wanted[next].second);
      want(member(feature.description, "dependsOn"));
    } catch (const Error& error) {
      throw error.within("the feature " + quote(feature.reference));
    }
    features.push_back(std::move(feature));
  }
  return in_order(std::move(features), member(settings, "overrideFeatureInstallOrder"));
}

}  // namespace ironctl::builder
