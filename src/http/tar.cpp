#include "http/tar.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <zlib.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "wire/tree_transfer.hpp"

namespace ironctl::http {
namespace {

using ItemKind = wire::TreeItem::Kind;
constexpr size_t kTarPiece = 256 * kKiB;
constexpr int64_t kNanosecondsInSecond = 1'000'000'000;

// A warning is about a name's encoding, and the name is then taken as bytes.
template <typename Number>
Number check_tar(archive* tar, Number result) {
  if (result >= 0 || result == ARCHIVE_WARN) return result;
  const char* reason = archive_error_string(tar);
  throw Error("the tar cannot be read or written: " + printable(reason == nullptr ? "it is damaged" : reason),
              EINVAL);
}

// zlib checks a gzip's trailer, which libarchive does not, and passes a plain file through.
class Inflater {
 public:
  explicit Inflater(int fd)
      : file_(gzdopen(check(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "read the tar"), "rb"), gzclose) {
    gzbuffer(file_.get(), kTarPiece / 4);
  }

  static la_ssize_t read(archive* tar, void* self, const void** bytes) {
    auto& inflater = *static_cast<Inflater*>(self);
    *bytes = inflater.piece_.data();
    const int count = gzread(inflater.file_.get(), inflater.piece_.data(), kTarPiece);
    int failure = Z_OK;
    gzerror(inflater.file_.get(), &failure);
    if (failure == Z_OK) return count;
    archive_set_error(tar, EINVAL, "its gzip is damaged or cut off, so files that were written may be wrong");
    return ARCHIVE_FATAL;
  }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<char> piece_ = std::vector<char>(kTarPiece);
};

// As tar itself does, it drops a slash at the start.
std::string item_path(const char* name) {
  std::string path = ".";
  for (const std::string& part : split(name == nullptr ? "" : name, '/')) {
    if (part != ".") path.append("/").append(part);
  }
  std::ignore = wire::names_within(".", path);
  return path;
}

// Of the kind kEnd if it is a special file.
wire::TreeItem item_of(archive_entry* entry) {
  constexpr int64_t kLatest = INT64_MAX / kNanosecondsInSecond;
  wire::TreeItem item{
      .path = item_path(archive_entry_pathname(entry)),
      .mode = archive_entry_perm(entry),
      .modified = std::clamp<int64_t>(archive_entry_mtime(entry), 0, kLatest) * kNanosecondsInSecond};
  if (const char* first_name = archive_entry_hardlink(entry)) {
    item.kind = ItemKind::kHardLink;
    item.target = item_path(first_name);
  } else if (const char* target = archive_entry_symlink(entry)) {
    item.kind = ItemKind::kSymlink;
    item.target = target;
  } else if (archive_entry_filetype(entry) == AE_IFDIR) {
    item.kind = ItemKind::kDirectory;
  } else if (archive_entry_filetype(entry) == AE_IFREG) {
    item.kind = ItemKind::kFile;
    item.size = archive_entry_size(entry);
  }
  return item;
}

}  // namespace

void tar_to_items(int tar, int items) {
  Inflater inflater(tar);
  const std::unique_ptr<archive, int (*)(archive*)> owned(archive_read_new(), archive_read_free);
  archive* in = owned.get();
  archive_read_support_format_tar(in);
  check_tar(in, archive_read_open(in, &inflater, nullptr, Inflater::read, nullptr));
  wire::ItemWriter out(items);
  std::vector<char> piece(kTarPiece);
  for (archive_entry* entry = nullptr; check_tar(in, archive_read_next_header(in, &entry)) != ARCHIVE_EOF;) {
    const wire::TreeItem item = item_of(entry);
    if (item.kind != ItemKind::kEnd) out.add(item);
    for (uint64_t left = item.size; left > 0;) {
      const ssize_t count =
          check_tar(in, archive_read_data(in, piece.data(), std::min<uint64_t>(left, piece.size())));
      if (count <= 0) throw Error("the tar ends in the middle of " + quote(item.path), EINVAL);
      out.add_content({piece.data(), static_cast<size_t>(count)});
      left -= count;
    }
  }
  if (archive_filter_bytes(in, 0) == archive_read_header_position(in))
    throw Error("the tar is cut off after a file, so later ones are missing", EINVAL);
  // Only padding may follow, and a gzip of zeros could go on for hours.
  size_t padding = 0;
  for (const void* unused = nullptr;
       const la_ssize_t count = check_tar(in, Inflater::read(in, &inflater, &unused));) {
    if ((padding += count) > 16 * kMiB) throw Error("more than 16 MiB follow the end of the tar", EINVAL);
  }
  out.finish();
}

TarOfItems::TarOfItems(int items)
    : items_(items), tar_(archive_write_new(), [](archive* tar) {
        // Or it would pad an unfinished file to its size.
        archive_write_fail(tar);
        return archive_write_free(tar);
      }) {
  const auto append = [](archive* /*tar*/, void* written, const void* bytes, size_t size) {
    static_cast<std::string*>(written)->append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  };
  // This format takes names as bytes.
  archive_write_set_format_gnutar(tar_.get());
  archive_write_set_bytes_per_block(tar_.get(), 0);
  check_tar(tar_.get(), archive_write_open(tar_.get(), &written_, nullptr, append, nullptr));
}

void TarOfItems::add(const wire::TreeItem& item) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> owned(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry* entry = owned.get();
  // A command of the session can write into the stream.
  std::ignore = wire::names_within(".", item.path);
  archive_entry_copy_pathname(entry, item.path.c_str());
  archive_entry_set_perm(entry, item.mode & 0777);
  archive_entry_set_mtime(entry, item.modified / kNanosecondsInSecond, 0);
  archive_entry_set_size(entry, static_cast<int64_t>(std::min(item.size, wire::kMostTransferredBytes)));
  archive_entry_set_filetype(entry, item.kind == ItemKind::kDirectory ? AE_IFDIR
                                    : item.kind == ItemKind::kSymlink ? AE_IFLNK
                                                                      : AE_IFREG);
  if (item.kind == ItemKind::kSymlink) archive_entry_copy_symlink(entry, item.target.c_str());
  if (item.kind == ItemKind::kHardLink) {
    std::ignore = wire::names_within(".", item.target);
    archive_entry_copy_hardlink(entry, item.target.c_str());
  }
  if (item.size > wire::kMostTransferredBytes)
    throw Error(quote(item.path) + " is larger than 64 GiB", EFBIG);
  if (item.kind <= ItemKind::kHardLink) check_tar(tar_.get(), archive_write_header(tar_.get(), entry));
}

std::string TarOfItems::next() {
  const auto write = [this](std::string_view bytes) {
    check_tar(tar_.get(), archive_write_data(tar_.get(), bytes.data(), bytes.size()));
  };
  while (written_.size() < kTarPiece && !has_ended_) {
    if (items_.read_piece(write)) continue;
    const std::optional<wire::TreeItem> item = items_.next();
    has_ended_ = !item;
    item ? add(*item) : void(check_tar(tar_.get(), archive_write_close(tar_.get())));
  }
  return std::exchange(written_, {});
}

}  // namespace ironctl::http
