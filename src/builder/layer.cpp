#include "builder/layer.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "image/transfer/installer.hpp"
#include "image/unpack/decompress.hpp"
#include "image/unpack/digest.hpp"
#include "image/unpack/furnish.hpp"

namespace ironctl::builder {
namespace {

using ItemKind = wire::TreeItem::Kind;

constexpr std::string_view kWhiteoutPrefix = ".wh.";
constexpr int64_t kNanoseconds = 1'000'000'000;

constexpr std::array kSameKinds{std::pair{ItemKind::kFile, TarEntry::Kind::kFile},
                                std::pair{ItemKind::kDirectory, TarEntry::Kind::kDirectory},
                                std::pair{ItemKind::kSymlink, TarEntry::Kind::kSymlink},
                                std::pair{ItemKind::kHardLink, TarEntry::Kind::kHardLink},
                                std::pair{ItemKind::kFifo, TarEntry::Kind::kFifo}};

// With absolute paths, and no devices.
void read_tar(const Fd& file, const std::function<void(wire::TreeItem, TarReader&)>& visit) {
  const auto size = static_cast<uint64_t>(status_of(file).st_size);
  FileSource bytes(file.get(), 0, size);
  const std::unique_ptr<Source> plain = decompress(bytes, detect_compression(file.get(), 0, size));
  TarReader tar(*plain);
  const UnpackLimits limits;
  uint64_t total = 0;
  for (uint64_t count = 1; const std::optional<TarEntry> entry = tar.next(); ++count) {
    limits.check_entries(count);
    limits.check_bytes(total += entry->size);
    const auto* kind =
        std::ranges::find(kSameKinds, entry->kind, &std::pair<ItemKind, TarEntry::Kind>::second);
    if (kind == kSameKinds.end()) continue;
    visit({.kind = kind->first,
           .path = absolute_path(entry->name, "/"),
           .target = kind->first == ItemKind::kHardLink ? absolute_path(entry->target, "/") : entry->target,
           .mode = entry->mode & 07777,
           .uid = entry->uid,
           .gid = entry->gid,
           .modified = entry->modified.tv_sec * kNanoseconds,
           .size = kind->first == ItemKind::kFile ? entry->size : 0},
          tar);
  }
}

void pass_on(const wire::TreeItem& item, TarReader& tar, wire::ItemWriter& out) {
  out.add(item);
  uint64_t written = 0;
  const auto fill_to = [&](uint64_t end) {
    for (uint64_t count = 0; written < end; written += count)
      out.add_content(std::string(count = std::min(end - written, kMiB), '\0'));
  };
  if (item.size == 0) return;
  tar.read_data([&](uint64_t offset, std::string_view bytes) {
    if (offset < written || offset + bytes.size() > item.size) throw Error("the tar's data is out of order");
    fill_to(offset);
    out.add_content(bytes);
    written += bytes.size();
  });
  fill_to(item.size);
}

// The path that a whiteout removes, or nothing.
std::optional<std::string> whited_out(const std::string& path) {
  const size_t name = path.rfind('/') + 1;
  if (!path.substr(name).starts_with(kWhiteoutPrefix)) return std::nullopt;
  return path.substr(0, name) + path.substr(name + kWhiteoutPrefix.size());
}

}  // namespace

Layer Layer::of_tar(const std::string& path, const Digest& digest) {
  return {{digest, Blob::of_file(path).size, std::string(kOciLayer), digest}, path};
}

LayerWriter::LayerWriter(const std::string& path)
    : path_(path), file_(open_at(AT_FDCWD, path, O_RDWR | O_CREAT | O_TRUNC)) {}

void LayerWriter::add(wire::TreeItem item, wire::ItemReader& content) {
  if (contains(item.path, "/.wh."))
    throw Error(
        fmt::format("no layer can hold {}, as such a name means a deletion. Rename it", quote(item.path)));
  is_empty_ = false;
  if (item.kind == ItemKind::kRemoved) {
    item.path.insert(item.path.rfind('/') + 1, kWhiteoutPrefix);
    item.kind = ItemKind::kFile;
  }
  const auto* kind = std::ranges::find(kSameKinds, item.kind, &std::pair<ItemKind, TarEntry::Kind>::first);
  if (kind == kSameKinds.end() || !item.path.starts_with('/') ||
      (item.kind == ItemKind::kHardLink && item.target.empty()))
    throw Error("no layer can hold " + quote(item.path));
  TarEntry entry{.kind = kind->second,
                 .name = item.path.substr(1),
                 .target = item.kind == ItemKind::kHardLink ? item.target.substr(1) : item.target,
                 .mode = item.mode,
                 .uid = item.uid,
                 .gid = item.gid,
                 .modified = {item.modified / kNanoseconds, 0},
                 .size = item.size};
  if (!is_account_table(item.path) || item.size > kMaxSmallFile) {
    tar_.begin(entry);
    return content.read_content([&](std::string_view bytes) { tar_.write(bytes); });
  }
  std::string table;
  content.read_content([&](std::string_view bytes) { table += bytes; });
  table = without_guest_account(table);
  entry.size = table.size();
  tar_.begin(entry);
  tar_.write(table);
}

std::optional<Layer> LayerWriter::finish() {
  tar_.finish();
  if (is_empty_) return std::nullopt;
  FileSource bytes(file_.get(), 0, status_of(file_).st_size);
  return Layer::of_tar(path_, HashingSource(bytes).finish());
}

void write_layer_items(const std::string& path, int fd) {
  wire::ItemWriter out(fd);
  read_tar(open_at(AT_FDCWD, path, O_RDONLY), [&](const wire::TreeItem& item, TarReader& tar) {
    const std::optional<std::string> removed = whited_out(item.path);
    removed ? out.add({.kind = ItemKind::kRemoved, .path = *removed}) : pass_on(item, tar, out);
  });
  out.finish();
}

void write_archive_items(const Fd& archive, wire::ItemWriter& out) {
  out.add({.kind = ItemKind::kDirectory});
  read_tar(archive, [&](wire::TreeItem item, TarReader& tar) {
    item.path.erase(0, 1);
    if (item.kind == ItemKind::kHardLink) item.target.erase(0, 1);
    pass_on(item, tar, out);
  });
}

bool is_archive(const Fd& file) {
  const auto size = static_cast<uint64_t>(status_of(file).st_size);
  FileSource bytes(file.get(), 0, size);
  try {
    const std::unique_ptr<Source> plain = decompress(bytes, detect_compression(file.get(), 0, size));
    return TarReader(*plain).next().has_value();
  } catch (const Error& error) {
    if (error.code() > 0 && error.code() != EILSEQ && error.code() != EINVAL) throw;
    return false;
  }
}

std::map<std::string, wire::TreeItem> lost_owners(std::span<const Layer> layers, const std::string& cache) {
  std::map<std::string, wire::TreeItem> owners;
  if (::geteuid() == 0) return owners;
  if (exists(cache)) return wire::decode<decltype(owners)>(read_file(cache, kGiB));
  for (const Layer& layer : layers) {
    read_tar(open_at(AT_FDCWD, layer.path, O_RDONLY), [&](const wire::TreeItem& item, TarReader& /*tar*/) {
      if (const std::optional<std::string> removed = whited_out(item.path)) {
        // '0' is the character after '/'.
        owners.erase(owners.lower_bound(*removed + "/"), owners.lower_bound(*removed + "0"));
        owners.erase(*removed);
      } else if (item.uid == 0 && item.gid == 0) {
        owners.erase(item.path);
      } else {
        owners[item.path] = {.kind = ItemKind::kOwner, .path = item.path, .uid = item.uid, .gid = item.gid};
      }
    });
  }
  replace_file(cache, wire::encode(owners));
  return owners;
}

Digest digest_of_items(const Fd& file) {
  check(::lseek(file.get(), 0, SEEK_SET), "read the sources again");
  wire::ItemReader in(file.get());
  // Folded as it grows, so that no size of file takes more memory.
  std::string bytes;
  const auto add = [&](std::string_view more) {
    for (bytes += more; bytes.size() >= kMiB;)
      bytes.replace(0, kMiB, digest_of(std::string_view(bytes).substr(0, kMiB)).hex());
  };
  while (std::optional<wire::TreeItem> item = in.next()) {
    item->modified = 0;
    add(wire::encode(*item));
    in.read_content(add);
  }
  return digest_of(bytes);
}

}  // namespace ironctl::builder
