#include "image/transfer/import.hpp"

#include <elf.h>
#include <fmt/core.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "image/transfer/bundle.hpp"
#include "image/unpack/digest.hpp"

namespace ironctl {
namespace {

// One image of an archive, not yet read. A name may be a bare tag, as ":1.0".
struct Candidate {
  std::vector<std::string> names;
  std::function<ImagePlan()> plan;
};

std::string blob_name(const Descriptor& descriptor) {
  return "blobs/sha256/" + descriptor.digest.hex();
}

Json read_json(const Bundle& bundle, const std::string& name) {
  try {
    return parse_json(decode_text_file(bundle.read(name)));
  } catch (const Error& error) {
    throw error.within(name);
  }
}

ImagePlan plan_oci(const Bundle& bundle, const std::vector<Descriptor>& entries, const Platform& platform) {
  Manifest manifest =
      resolve_entries(entries, platform,
                      {.read = [&](const Descriptor& document) { return bundle.read(blob_name(document)); },
                       .has = [&](const Descriptor& document) { return bundle.has(blob_name(document)); }});
  ImagePlan plan{.config = std::move(manifest.config)};
  for (const Descriptor& layer : manifest.layers) {
    // Now, so that a missing blob is found before any work is done.
    std::ignore = bundle.open(blob_name(layer));
    plan.layers.push_back(
        {"layer " + blob_name(layer), layer, [&bundle, layer] { return bundle.open(blob_name(layer)); }});
  }
  return plan;
}

std::vector<Candidate> oci_candidates(const Bundle& bundle, const Platform& platform) {
  // Entries of one name are the platforms of one image.
  std::map<std::string, std::vector<Descriptor>> by_name;
  for (const Descriptor& entry : index_entries(read_json(bundle, "index.json")))
    by_name[entry.name].push_back(entry);
  if (by_name.size() > 1) by_name.erase("");
  std::vector<Candidate> candidates;
  std::map<std::string, size_t> by_content;
  for (const auto& [name, entries] : by_name) {
    std::string content;
    for (const Descriptor& entry : entries) content += entry.digest.hex();
    if (by_content.emplace(content, candidates.size()).second) {
      candidates.push_back(
          {{}, [&bundle, &platform, entries = entries] { return plan_oci(bundle, entries, platform); }});
    }
    if (!name.empty())
      candidates[by_content[content]].names.push_back(
          name.find_first_of("/:") == std::string::npos ? ":" + name : name);
  }
  return candidates;
}

// Docker names a config after its digest, and only that name vouches for it.
void verify_by_name(const std::string& path, std::string_view bytes) {
  std::string name = path.substr(path.find_last_of("/:") + 1);
  if (name.ends_with(".json")) name.resize(name.size() - 5);
  if (name.size() != 64 || name.find_first_not_of("0123456789abcdef") != std::string::npos) return;
  if (digest_of(bytes).hex() != name) fail_for_digest(Digest::from_hex(name), digest_of(bytes));
}

std::vector<std::string> texts_of(const Json& list) {
  std::vector<std::string> texts;
  for (const Json& item : list) texts.push_back(item.is_string() ? item.get<std::string>() : dump_json(item));
  return texts;
}

std::vector<Candidate> docker_candidates(const Bundle& bundle, const Json& list, const Platform& platform) {
  std::vector<Candidate> candidates;
  for (const Json& image : list) {
    const auto plan = [&bundle, &platform, config = text_member(image, "Config"),
                       layers = texts_of(member(image, "Layers"))] {
      const std::string bytes = bundle.read(config);
      verify_by_name(config, bytes);
      ImagePlan made{.config = ImageConfig::parse(bytes, platform)};
      for (const std::string& layer : layers) {
        std::ignore = bundle.open(layer);
        LayerPlan& added = made.layers.emplace_back(LayerPlan{
            "layer " + quote(layer), std::nullopt, [&bundle, layer] { return bundle.open(layer); }});
        if (layer.starts_with("blobs/sha256/"))
          added.descriptor = {"", Digest::from_hex(layer.substr(13)), bundle.open(layer).size};
      }
      return made;
    };
    candidates.push_back({texts_of(member(image, "RepoTags")), plan});
  }
  return candidates;
}

// A flat tar has no config to say what it is for, but its programs do.
std::string architecture_of_program(std::string_view start) {
  Elf64_Ehdr header{};
  if (start.size() < sizeof header || !start.starts_with(ELFMAG)) return {};
  std::memcpy(&header, start.data(), sizeof header);
  const std::map<int, std::string> names{{EM_X86_64, "amd64"}, {EM_AARCH64, "arm64"}, {EM_386, "386"},
                                         {EM_ARM, "arm"},      {EM_RISCV, "riscv64"}, {EM_PPC64, "ppc64le"}};
  return names.contains(header.e_machine) ? names.at(header.e_machine) : "another machine";
}

// Reads the tar once, to learn its DiffID: if the store has that, nothing needs unpacking.
ImagePlan plan_flat(const Bundle& bundle, const TransferOptions& options) {
  const Blob blob = bundle.whole();
  FileSource bytes(blob.file.get(), 0, blob.size);
  uint64_t done = 0;
  uint64_t streamed = 0;
  ObservedSource shown(
      bytes, [&](std::string_view piece) { options.progress("Reading", done += piece.size(), blob.size); });
  const std::unique_ptr<Source> plain = decompress(shown, detect_compression(blob.file.get(), 0, blob.size));
  ObservedSource bounded(
      *plain, [&](std::string_view piece) { options.limits.check_stream(streamed += piece.size()); });
  HashingSource hashed(bounded);
  TarReader tar(hashed);
  uint64_t content = 0;
  uint64_t entries = 0;
  bool has_program = false;
  std::string architecture;
  while (const auto entry = tar.next()) {
    options.limits.check_bytes(content += entry->size);
    options.limits.check_entries(++entries);
    if (entry->kind != TarEntry::Kind::kFile || (entry->mode & 0111) == 0) continue;
    has_program = true;
    tar.read_data([&](uint64_t offset, std::string_view piece) {
      const std::string found = offset == 0 ? architecture_of_program(piece) : "";
      if (!found.empty() && architecture != options.platform.architecture) architecture = found;
    });
  }
  if (!tar.saw_end_block()) throw Error("the tar is cut off: it has no end block. Copy or download it again");
  if (!has_program && !bundle.has_system_directory())
    throw Error("it is no image: the tar has no index.json, no manifest.json, and no program to run");
  if (!architecture.empty() && architecture != options.platform.architecture)
    fail_for_platform(architecture, options.platform);
  const Json config{{"architecture", options.platform.architecture},
                    {"os", options.platform.os},
                    {"config", Json::object()},
                    {"rootfs", {{"type", "layers"}, {"diff_ids", Json::array({hashed.finish().text()})}}}};
  return {.config = ImageConfig::parse(config.dump(), options.platform),
          .layers = {{"the rootfs", std::nullopt, [&bundle] { return bundle.whole(); }}}};
}

bool lists_its_layers(const std::vector<Candidate>& candidates) {
  return !candidates.empty() &&
         std::all_of(candidates.begin(), candidates.end(), [](const Candidate& candidate) {
           const ImagePlan plan = candidate.plan();
           return plan.layers.size() == plan.config.diff_ids.size();
         });
}

std::vector<Candidate> find_candidates(const Bundle& bundle, const TransferOptions& options) {
  const bool oci = bundle.has("index.json") && (bundle.has("oci-layout") || bundle.is_directory());
  const Json docker = bundle.has("manifest.json") ? read_json(bundle, "manifest.json") : Json();
  if (oci && docker.is_array() && !docker.empty()) {
    // Docker 25 and later write both, and early releases wrote an OCI manifest with no layers.
    std::vector<Candidate> candidates = oci_candidates(bundle, options.platform);
    const auto named = [](const Candidate& candidate) {
      return !candidate.names.empty() && !candidate.names[0].starts_with(':');
    };
    try {
      if (std::all_of(candidates.begin(), candidates.end(), named) && lists_its_layers(candidates))
        return candidates;
    } catch (const Error& error) {
      if (error.code() == EBADMSG) throw;
    }
  } else if (oci) {
    return oci_candidates(bundle, options.platform);
  }
  if (docker.is_array()) return docker_candidates(bundle, docker, options.platform);
  if (bundle.has("oci-layout")) throw Error("index.json is missing. Save or copy the image again, whole");
  if (bundle.is_directory()) {
    throw Error(
        "this directory is no image: it has no index.json. For a root file system, use: tar -C DIR -c . | "
        "ironctl image import - --tag NAME");
  }
  return {{{}, [&] { return plan_flat(bundle, options); }}};
}

// "My App.tar.gz" gives "my-app".
std::string name_after_file(const std::string& path) {
  if (path == "-") throw Error("the image has no name of its own. Give it one with --tag NAME");
  const std::string full = typed_path(path);
  std::string name = to_lower(full.substr(full.rfind('/') + 1));
  for (const std::string_view suffix : {".gz", ".zst", ".xz", ".bz2", ".tgz", ".tar", ".oci"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  std::replace_if(
      name.begin(), name.end(),
      [](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '.' && letter != '_';
      },
      '-');
  return join(split(name, '-'), "-");
}

void name_candidates(std::vector<Candidate>& candidates, const std::string& path) {
  for (Candidate& candidate : candidates) {
    if (candidate.names.empty())
      candidate.names.push_back(
          candidates.size() == 1 ? "" : fmt::format(":{}", &candidate - candidates.data() + 1));
    for (std::string& name : candidate.names) {
      const bool partial = name.empty() || name.starts_with(':');
      if (partial) name.insert(0, name_after_file(path));
      try {
        const Reference reference = Reference::parse(name);
        // Nothing vouches for it, and it would take the place of the image that somebody has pinned.
        if (!reference.digest.empty())
          throw Error(fmt::format("an archive cannot claim the pinned name {}", quote(name)));
        if (!partial) name = reference.familiar();
      } catch (const Error& error) {
        throw Error(fmt::format("{}. Give it another with --tag NAME", error.what()));
      }
    }
  }
}

Candidate choose_for_tag(const std::vector<Candidate>& candidates, const std::string& tag) {
  const Reference wanted = Reference::parse(tag);
  std::vector<std::string> names;
  for (const Candidate& candidate : candidates) {
    const auto matches = [&](const std::string& name) {
      return name == ":" + wanted.tag || name == tag || name == wanted.full() || name == wanted.familiar() ||
             name == "localhost/" + wanted.familiar();
    };
    if (candidates.size() == 1 || std::any_of(candidate.names.begin(), candidate.names.end(), matches))
      return {{tag}, candidate.plan};
    names.insert(names.end(), candidate.names.begin(), candidate.names.end());
  }
  throw Error(fmt::format(
      "it holds {} images ({}). Give --tag the name or tag of one of them, or leave it out to import all",
      candidates.size(), join(names, ", ")));
}

}  // namespace

std::vector<Installed> import_images(const Store& store, const std::string& path,
                                     const std::optional<std::string>& tag, const TransferOptions& options) {
  if (tag) validate_image_name(*tag);
  try {
    Installer installer(store, options);
    const Bundle bundle(path, installer, options);
    std::vector<Candidate> candidates = find_candidates(bundle, options);
    if (candidates.empty()) throw Error("it lists no image");
    if (tag) {
      candidates = {choose_for_tag(candidates, *tag)};
    } else {
      name_candidates(candidates, path);
    }
    size_t left = candidates.size();
    for (const Candidate& candidate : candidates) {
      try {
        ImagePlan plan = candidate.plan();
        plan.names = candidate.names;
        installer.add(plan);
      } catch (const Error& error) {
        if (error.code() != ENOEXEC || --left == 0) throw;
        options.remark(fmt::format("left out {}: {}", join(candidate.names, ", "), error.what()));
      }
    }
    return installer.publish();
  } catch (const Error& error) {
    throw error.within(path == "-" ? "stdin" : path);
  }
}

}  // namespace ironctl
