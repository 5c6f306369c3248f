#pragma once

#include <map>

#include "base/files.hpp"
#include "base/path.hpp"

// Small files and trees in memory, read from and written to places that a command may be changing. No symlink
// is followed.
namespace ironctl {

struct FileVersion {
  enum class Kind { kAbsent, kFile, kProgram, kSymlink };

  Kind kind = Kind::kAbsent;
  std::string content;

  bool operator==(const FileVersion&) const = default;
  // Empty for one that is absent.
  [[nodiscard]] std::string digest() const;
};

// By the path below the top, which is empty if the top is no directory. Directories come with their files.
using SmallTree = std::map<RelPath, FileVersion>;

constexpr size_t kSmallTreeEntries = 1000;
constexpr size_t kSmallTreeBytes = size_t{8} << 20;

// For the *at() calls. Throws if any step is a symlink.
Fd open_without_links(const HostPath& directory);
// The same, but it creates what is missing. Root gives that to the owner of the directory above.
Fd make_directory_without_links(const HostPath& directory);

// Each throws, with the code EFBIG past the limits above. `skips` leaves out an entry and all below it.
using SkipsEntry = std::function<bool(const RelPath&)>;
SmallTree read_small_tree(const HostPath& top, const SkipsEntry& skips = {});
FileVersion read_file_version(const HostPath& path);
// Differs once anything in the tree has changed.
std::string stamp_small_tree(const HostPath& top);

// Creates the directories above it. Root gives what it creates to their owner.
void write_file_version(const HostPath& path, const FileVersion& version);
// Keeps the file itself, and so any mount that it is under or behind.
void overwrite_in_place(const HostPath& path, std::string_view content);
// Root gives an entry to whoever owns `like`, and anybody else does nothing.
void give_to_owner_of(const FileStatus& like, int parent, const std::string& name);

}  // namespace ironctl
