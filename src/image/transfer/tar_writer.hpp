#pragma once

#include <memory>

#include "image/unpack/tar_reader.hpp"

struct archive;

namespace ironctl {

// Writes a plain tar through libarchive. It does not own the descriptor.
class TarWriter {
 public:
  explicit TarWriter(int fd);

  // A file's content follows, through write().
  void begin(const TarEntry& entry);
  void write(std::string_view bytes);
  void add(const std::string& name, std::string_view bytes);
  void finish();

 private:
  void require(ssize_t status) const;

  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace ironctl
