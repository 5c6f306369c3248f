#pragma once

#include <sys/stat.h>

#include <cstddef>

// Part of the preloaded library. git takes a file for changed, and reads it again, if its inode number or
// owner differ from those in the index. gVisor shows other ones than the host, and others at each boot.
namespace ironctl::guest {

// For any file that git has mapped. What is no index is passed over.
void remember_index(const unsigned char* bytes, size_t size);

// If the file has the very times that an index has for this path, gives it that entry's inode number and
// owner. Not if a tracked file of other content has the same name, size and times: a renamed directory could
// have put that one here.
void restore_indexed_identity(const char* path, struct stat& status);

}  // namespace ironctl::guest
