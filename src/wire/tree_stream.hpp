#pragma once

#include <sys/stat.h>

#include <functional>

#include "wire/byte_queue.hpp"
#include "wire/codec.hpp"

// Files on their way into or out of a sandbox: each item's header, and then a file's content. A
// session's saved root is such a stream, so the numbers stay and new fields go at the end.
namespace ironctl::wire {

// What lies there in a build is in no layer.
constexpr const char* kCacheMounts = "/.ironctl-cache";

struct TreeItem {
  enum class Kind {
    kEnd,
    kFile,
    kDirectory,
    kSymlink,
    kHardLink,
    kFifo,
    kRemoved,
    kOwner,  // sets only the owner of what is there
  };

  Kind kind = Kind::kEnd;
  std::string path;
  std::string target;  // of either kind of link
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  int64_t modified = 0;  // in nanoseconds
  uint64_t size = 0;
  // All that a directory has, sorted, if that may have changed.
  std::optional<std::vector<std::string>> names;

  void visit(auto& field) { field(kind, path, target, mode, uid, gid, modified, size, names); }
};

// As it stands in the stream.
std::string header_of(const TreeItem& item);

using ByteSink = std::function<void(std::string_view)>;

class ItemWriter {
 public:
  explicit ItemWriter(int fd) : fd_(fd) {}

  // A file's `size` bytes must follow.
  void add(const TreeItem& item);
  void add_content(std::string_view bytes);
  // Adds an entry of a directory under `path`, and does not descend. A file that was added before becomes a
  // hard link. Sockets and devices are left out.
  void add_entry(int directory, const std::string& name, const struct stat& status, const std::string& path);
  // Without it, a reader takes the stream for cut off.
  void finish();

 private:
  int fd_;
  std::string unwritten_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

// The stream is not trusted, but only its form is checked here.
class ItemReader {
 public:
  explicit ItemReader(int fd) : fd_(fd) {}

  // Nothing at the end. It passes over content that has not been read.
  std::optional<TreeItem> next();
  void read_content(const ByteSink& sink);
  // The same for the next piece only. False if there is none.
  bool read_piece(const ByteSink& sink);

 private:
  void read(uint64_t count, const ByteSink& sink);

  int fd_;
  ByteQueue unread_;
  uint64_t content_left_ = 0;
};

// Sorted.
std::vector<std::string> names_in(int directory, const std::string& path);
// All but the kind and a link's target.
TreeItem item_for(const struct stat& status, const std::string& path);

}  // namespace ironctl::wire
