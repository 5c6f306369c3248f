#include "image/unpack/tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <array>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr size_t kBlock = 512;
constexpr std::array<char, kBlock> kZeros{};

[[noreturn]] void fail_as_cut() {
  throw Error("the tar is cut off. Copy or download it again");
}

TarEntry::Kind kind_of(archive_entry* header) {
  if (archive_entry_hardlink(header) != nullptr) return TarEntry::Kind::kHardLink;
  switch (archive_entry_filetype(header)) {
    case AE_IFREG:
      return TarEntry::Kind::kFile;
    case AE_IFDIR:
      return TarEntry::Kind::kDirectory;
    case AE_IFLNK:
      return TarEntry::Kind::kSymlink;
    case AE_IFIFO:
      return TarEntry::Kind::kFifo;
    default:
      return TarEntry::Kind::kDevice;
  }
}

TarEntry entry_of(archive_entry* header) {
  const auto text = [](const char* bytes) { return std::string(bytes == nullptr ? "" : bytes); };
  const TarEntry::Kind kind = kind_of(header);
  TarEntry entry{
      .kind = kind,
      .name = text(archive_entry_pathname(header)),
      .target = text(kind == TarEntry::Kind::kHardLink ? archive_entry_hardlink(header)
                                                       : archive_entry_symlink(header)),
      .mode = archive_entry_perm(header),
      .uid = static_cast<uid_t>(archive_entry_uid(header)),
      .gid = static_cast<gid_t>(archive_entry_gid(header)),
      .modified = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)},
      .size = static_cast<uint64_t>(std::max<la_int64_t>(archive_entry_size(header), 0)),
  };
  archive_entry_xattr_reset(header);
  const char* name = nullptr;
  const void* value = nullptr;
  for (size_t size = 0; archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK;) {
    entry.xattrs.emplace_back(name, std::string(static_cast<const char*>(value), size));
  }
  return entry;
}

}  // namespace

TarReader::TarReader(Source& source) : source_(source) {
  archive_read_support_format_tar(archive_.get());
  archive_read_support_format_empty(archive_.get());
  if (archive_.open() != ARCHIVE_OK) fail();
}

// Some tools stop right after the last file's data, which libarchive takes for damage. So the last block
// is filled with zeros, and the readers below check that nothing real was taken from them.
std::string_view TarReader::feed() {
  const std::string_view bytes = source_.next();
  real_bytes_ += bytes.size();
  if (!bytes.empty() || std::exchange(padded_, true)) return bytes;
  return {kZeros.data(), (kBlock - real_bytes_ % kBlock) % kBlock};
}

void TarReader::fail() const {
  archive_.rethrow_failure();
  const char* reason = archive_error_string(archive_.get());
  if (reason != nullptr && contains(reason, "runcated")) fail_as_cut();
  throw Error(
      fmt::format("not a readable tar archive ({})", printable(reason == nullptr ? "damaged" : reason)));
}

uint64_t TarReader::position() const {
  return archive_filter_bytes(archive_.get(), 0);
}

std::optional<TarEntry> TarReader::next() {
  if (data_pending_) read_data([](uint64_t /*offset*/, std::string_view /*bytes*/) {});
  const uint64_t before = position();
  archive_entry* header = nullptr;
  const int status = archive_read_next_header(archive_.get(), &header);
  archive_.rethrow_failure();
  if (status == ARCHIVE_EOF) {
    saw_end_block_ = position() >= before + kBlock && real_bytes_ >= before + kBlock;
    return std::nullopt;
  }
  // A name outside ASCII draws this warning, and keeps its bytes.
  const bool harmless = status == ARCHIVE_WARN && archive_error_string(archive_.get()) != nullptr &&
                        contains(archive_error_string(archive_.get()), "can't be converted");
  if (status != ARCHIVE_OK && !harmless) fail();
  if (position() > real_bytes_) fail_as_cut();
  TarEntry entry = entry_of(header);
  entry.offset = position();
  data_pending_ = true;
  return entry;
}

void TarReader::read_data(const Writer& write) {
  data_pending_ = false;
  for (uint64_t end = position();;) {
    const void* bytes = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int status = archive_read_data_block(archive_.get(), &bytes, &size, &offset);
    if (status == ARCHIVE_EOF) return;
    if (status != ARCHIVE_OK) fail();
    if ((end += size) > real_bytes_) fail_as_cut();
    write(offset, {static_cast<const char*>(bytes), size});
  }
}

}  // namespace ironctl
