#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "image/unpack/archive_input.hpp"
#include "image/unpack/source.hpp"

namespace ironctl {

struct TarEntry {
  enum class Kind { kFile, kDirectory, kSymlink, kHardLink, kFifo, kDevice };

  Kind kind = Kind::kFile;
  std::string name;
  std::string target;  // of either kind of link
  mode_t mode = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  timespec modified{};
  std::vector<std::pair<std::string, std::string>> xattrs;
  uint64_t size = 0;
  uint64_t offset = 0;  // of its data in the stream
};

// Reads an uncompressed tar through libarchive. Names are bytes: the program must stay in the C locale,
// because any other makes libarchive normalise them.
class TarReader {
 public:
  // Is given the pieces of a file. A sparse one has gaps between them.
  using Writer = std::function<void(uint64_t offset, std::string_view bytes)>;

  explicit TarReader(Source& source);
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;

  std::optional<TarEntry> next();
  void read_data(const Writer& write);
  // Whether the entries were followed by an end block. Without a digest, nothing else shows a cut there.
  [[nodiscard]] bool saw_end_block() const { return saw_end_block_; }

 private:
  std::string_view feed();
  [[noreturn]] void fail() const;
  [[nodiscard]] uint64_t position() const;

  Source& source_;
  ArchiveInput archive_{[this] { return feed(); }};
  uint64_t real_bytes_ = 0;
  bool padded_ = false;
  bool data_pending_ = false;
  bool saw_end_block_ = false;
};

}  // namespace ironctl
