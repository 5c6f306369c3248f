#include "image/transfer/tar_writer.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <array>

#include "base/error.hpp"

namespace ironctl {

TarWriter::TarWriter(int fd) : archive_(archive_write_new(), archive_write_free) {
  archive_write_set_format_pax_restricted(archive_.get());
  // Names are bytes.
  archive_write_set_options(archive_.get(), "hdrcharset=BINARY");
  archive_write_set_bytes_per_block(archive_.get(), 256 << 10);
  archive_write_set_bytes_in_last_block(archive_.get(), 512);
  require(archive_write_open_fd(archive_.get(), fd));
}

void TarWriter::begin(const TarEntry& entry) {
  constexpr std::array<mode_t, 5> kTypes{AE_IFREG, AE_IFDIR, AE_IFLNK, AE_IFREG, AE_IFIFO};
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                        archive_entry_free);
  archive_entry_copy_pathname(header.get(), entry.name.c_str());
  archive_entry_set_mode(header.get(), kTypes.at(static_cast<size_t>(entry.kind)) | entry.mode);
  archive_entry_set_uid(header.get(), entry.uid);
  archive_entry_set_gid(header.get(), entry.gid);
  archive_entry_set_mtime(header.get(), entry.modified.tv_sec, 0);
  archive_entry_set_size(header.get(), static_cast<la_int64_t>(entry.size));
  if (entry.kind == TarEntry::Kind::kSymlink) archive_entry_copy_symlink(header.get(), entry.target.c_str());
  if (entry.kind == TarEntry::Kind::kHardLink)
    archive_entry_copy_hardlink(header.get(), entry.target.c_str());
  require(archive_write_header(archive_.get(), header.get()));
}

void TarWriter::write(std::string_view bytes) {
  require(archive_write_data(archive_.get(), bytes.data(), bytes.size()));
}

void TarWriter::add(const std::string& name, std::string_view bytes) {
  begin({.name = name, .mode = 0644, .size = bytes.size()});
  write(bytes);
}

void TarWriter::finish() {
  require(archive_write_close(archive_.get()));
}

void TarWriter::require(ssize_t status) const {
  if (status < 0) throw os_error(archive_errno(archive_.get()), "write the archive");
}

}  // namespace ironctl
