#include "image/transfer/bundle.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

// No archive of images has this many, so a tar that does is a rootfs.
constexpr size_t kMostMembers = 20'000;

Fd spool(const Fd& pipe, Fd file, const TransferOptions& options) {
  std::vector<char> buffer(256 * kKiB);
  uint64_t total = 0;
  while (const size_t count = read_some(pipe.get(), buffer, "the input")) {
    options.limits.check_stream(total += count);
    write_all(file.get(), {buffer.data(), count}, "to the store");
    options.progress("Receiving", total, 0);
  }
  return file;
}

bool is_in_system_directory(const std::string& path) {
  for (const char* directory : {"/bin", "/boot", "/dev", "/etc", "/lib", "/sbin", "/usr", "/var"}) {
    if (is_within(path, directory)) return true;
  }
  return false;
}

}  // namespace

Bundle::Bundle(const std::string& path, const Installer& installer, const TransferOptions& options)
    : options_(options) {
  file_ = path == "-" ? duplicate(STDIN_FILENO) : open_at(AT_FDCWD, path, O_RDONLY);
  if (::isatty(file_.get()) != 0) throw Error("it is a terminal. Pipe an archive in, or name a file");
  if (S_ISDIR(status_of(file_).st_mode)) {
    directory_.emplace(path);
    return;
  }
  if (!S_ISREG(status_of(file_).st_mode) || ::lseek(file_.get(), 0, SEEK_CUR) != 0)
    file_ = spool(file_, installer.scratch_file(), options);

  const Blob blob = whole();
  if (blob.size == 0) throw Error("it is empty, and so no image");
  const Compression compression = detect_compression(blob.file.get(), 0, blob.size);
  FileSource bytes(blob.file.get(), 0, blob.size);
  uint64_t done = 0;
  ObservedSource shown(
      bytes, [&](std::string_view piece) { options.progress("Reading", done += piece.size(), blob.size); });
  if (compression == Compression::kNone) {
    index(shown);
    return;
  }
  Fd plain_file = installer.scratch_file();
  uint64_t total = 0;
  const std::unique_ptr<Source> plain = decompress(shown, compression);
  ObservedSource copied(*plain, [&](std::string_view piece) {
    options.limits.check_stream(total += piece.size());
    write_all(plain_file.get(), piece, "to the store");
  });
  index(copied);
  if (has_system_directory_ && (compression == Compression::kGzip || compression == Compression::kZstd))
    return;
  copied.drain();
  file_ = std::move(plain_file);
}

void Bundle::index(Source& plain) {
  try {
    TarReader tar(plain);
    while (auto entry = tar.next()) {
      options_.limits.check_bytes(entry->size);
      const std::string path = absolute_path(entry->name, "/");
      if (is_in_system_directory(path) || members_.size() >= kMostMembers) {
        has_system_directory_ = true;
        return members_.clear();
      }
      if (path.size() + entry->target.size() > kKiB) continue;
      members_[path] = {
          .kind = entry->kind, .target = entry->target, .size = entry->size, .offset = entry->offset};
    }
  } catch (const Error& error) {
    if (!members_.empty() || error.code() != 0) throw;
    throw error.within("it is no image archive or rootfs tar");
  }
}

Blob Bundle::whole() const {
  return {duplicate(file_.get()), 0, static_cast<uint64_t>(status_of(file_).st_size)};
}

std::optional<Blob> Bundle::find(const std::string& name) const {
  if (directory_) {
    const auto entry = directory_->find(name);
    if (!entry || !S_ISREG(entry->status.st_mode)) return std::nullopt;
    return Blob{open_at(entry->parent.get(), entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK), 0,
                static_cast<uint64_t>(entry->status.st_size)};
  }
  constexpr int kMostHops = 16;
  std::string path = absolute_path(name, "/");
  for (int hop = 0; hop < kMostHops && members_.contains(path); ++hop) {
    const TarEntry& entry = members_.at(path);
    if (entry.kind == TarEntry::Kind::kFile) return Blob{duplicate(file_.get()), entry.offset, entry.size};
    path = absolute_path(entry.target, entry.kind == TarEntry::Kind::kSymlink ? path + "/.." : "/");
  }
  return std::nullopt;
}

Blob Bundle::open(const std::string& name) const {
  auto blob = find(name);
  if (!blob) throw Error(fmt::format("{} is missing. Save or copy the image again, whole", quote(name)));
  return std::move(*blob);
}

std::string Bundle::read(const std::string& name) const {
  const Blob blob = open(name);
  if (blob.size > kMaxDocument) throw Error(fmt::format("{} is larger than the limit of 4 MiB", quote(name)));
  std::string text;
  FileSource bytes(blob.file.get(), blob.offset, blob.size);
  ObservedSource(bytes, [&](std::string_view piece) { text += piece; }).drain();
  return text;
}

}  // namespace ironctl
