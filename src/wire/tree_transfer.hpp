#pragma once

#include "base/fd.hpp"
#include "wire/tree_stream.hpp"

// Copying a file or a tree as a stream of items, in the same way on both sides of a sandbox.
namespace ironctl::wire {

constexpr uint64_t kMostTransferredBytes = uint64_t{64} << 30;
constexpr uint64_t kMostTransferredItems = 1'000'000;
constexpr size_t kMostListed = 1000;

// A directory's first entries. Each has its name as its path, and any special file counts as a FIFO.
struct DirectoryListing {
  std::vector<TreeItem> entries;
  uint64_t omitted = 0;

  void visit(auto& field) { field(entries, omitted); }
};

// What the stream of this source calls it: its last name, or "." for a directory's contents.
std::string top_name(std::string_view source);

// The names of an item's path, `top` first. Throws for one that leads anywhere else.
std::vector<std::string> names_within(const std::string& top, const std::string& path);

// Follows a symlink only if it is the source itself.
void pack_tree(const std::string& source, ItemWriter& out);

// As `cp -r`: into `destination` if that is a directory or ends with a slash, and otherwise under that name.
// The stream is not trusted. It reaches nothing beside or above `top`, and through no symlink. Owners,
// setuid bits and special files are left out.
void unpack_tree(ItemReader& in, const std::string& top, const std::string& destination);

// The file gets all that `fill` writes, or stays as it was. `path` is for messages.
void put_file(int directory, const std::string& name, const std::string& path, mode_t mode,
              const std::function<void(const Fd&)>& fill);

// With its parents, if it is missing.
Fd open_or_make_directory(const std::string& path);
// Absolute, and with no symlink in as much of it as exists.
std::string resolve_so_far(const std::string& path);

}  // namespace ironctl::wire
