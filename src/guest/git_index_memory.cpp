#include "guest/git_index_memory.hpp"

#include <endian.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace ironctl::guest {
namespace {

// The start of an index's entry, in big-endian order.
struct IndexedStatus {
  uint32_t changed, changed_ns, modified, modified_ns, device, inode, mode, uid, gid, size;
};

// Each entry has one under its path, and shares one with those that look the same.
struct Slot {
  uint64_t key;  // 0 if it is free
  IndexedStatus status;
  uint64_t content;  // the start of its object's id
  bool has_other_content;
};

// Open addressing, at most half full. The slots follow it.
struct Table {
  size_t capacity;
  size_t used;

  Slot& slot_for(uint64_t hash) {
    auto* slots = reinterpret_cast<Slot*>(this + 1);
    size_t at = (hash >> 2) % capacity;
    while (slots[at].key != 0 && slots[at].key != hash) at = (at + 1) % capacity;
    return slots[at];
  }
};

// An interposed function has no other place for state. Threads may be reading an old table, so none is freed.
std::atomic<Table*> current_table;

// FNV-1a.
uint64_t hash_of_bytes(const void* bytes, size_t size, uint64_t hash = 0xcbf29ce484222325) {
  for (size_t at = 0; at < size; ++at)
    hash = (hash ^ static_cast<const unsigned char*>(bytes)[at]) * 0x100000001b3;
  return hash;
}

uint64_t key_of_path(const char* path) {
  return hash_of_bytes(path, ::strlen(path)) << 1 | 1;
}

// Of all that a file keeps when a directory above it is renamed.
uint64_t key_of_looks(const char* path, const IndexedStatus& status) {
  const char* slash = ::strrchr(path, '/');
  const uint32_t looks[] = {status.changed, status.changed_ns, status.modified, status.modified_ns,
                            status.size};
  return hash_of_bytes(looks, sizeof looks, key_of_path(slash == nullptr ? path : slash + 1)) << 2 | 2;
}

void remember_entry(uint64_t key, const IndexedStatus& status, uint64_t content) {
  Table* table = current_table;
  if (table == nullptr || table->used * 2 >= table->capacity) {
    const size_t capacity = table == nullptr ? 1021 : table->capacity * 4 + 1;
    auto* larger = static_cast<Table*>(::calloc(1, sizeof(Table) + capacity * sizeof(Slot)));
    if (larger == nullptr) return;
    *larger = {capacity, table == nullptr ? 0 : table->used};
    for (size_t at = 0; table != nullptr && at < table->capacity; ++at) {
      const Slot& old = reinterpret_cast<Slot*>(table + 1)[at];
      if (old.key != 0) larger->slot_for(old.key) = old;
    }
    current_table = table = larger;
  }
  Slot& slot = table->slot_for(key);
  table->used += slot.key == 0 ? 1 : 0;
  slot = {key, status, content, slot.has_other_content || (slot.key != 0 && slot.content != content)};
}

// As gitformat-index(5) has them. Returns false at the first that makes no sense with ids of this size.
bool remember_entries(const unsigned char* bytes, size_t size, size_t id_size) {
  constexpr size_t kLongName = 0xfff;
  uint32_t header[3];
  ::memcpy(header, bytes, sizeof header);
  const bool shares_prefixes = be32toh(header[1]) == 4;
  char path[PATH_MAX];
  size_t length = 0;
  size_t start = sizeof header;
  for (uint32_t left = be32toh(header[2]); left > 0; --left) {
    size_t at = start + sizeof(IndexedStatus) + id_size;
    if (at + 4 > size) return false;
    const size_t flags = size_t{bytes[at]} << 8 | bytes[at + 1];
    at += (flags & 0x4000) != 0 ? 4 : 2;
    size_t dropped = shares_prefixes ? 0 : length;
    for (bool more = shares_prefixes; more && at < size; ++at) {
      more = bytes[at] >= 0x80;
      dropped = (dropped << 7 | (bytes[at] & 0x7f)) + (more ? 1 : 0);
    }
    if (dropped > length) return false;
    for (length -= dropped; at < size && bytes[at] != 0 && length < kLongName; ++at)
      path[length++] = static_cast<char>(bytes[at]);
    if (length != (flags & kLongName)) return false;
    path[length] = '\0';
    IndexedStatus status{};
    ::memcpy(&status, bytes + start, sizeof status);
    uint64_t content = 0;
    ::memcpy(&content, bytes + start + sizeof status, sizeof content);
    remember_entry(key_of_path(path), status, content);
    remember_entry(key_of_looks(path, status), status, content);
    start = shares_prefixes ? at + 1 : start + ((at - start + 8) & ~size_t{7});
  }
  return true;
}

IndexedStatus as_indexed(const struct stat& status) {
  const auto field = [](auto number) { return htobe32(static_cast<uint32_t>(number)); };
  return {.changed = field(status.st_ctim.tv_sec),
          .changed_ns = field(status.st_ctim.tv_nsec),
          .modified = field(status.st_mtim.tv_sec),
          .modified_ns = field(status.st_mtim.tv_nsec),
          .size = field(status.st_size)};
}

// gVisor numbers inodes as it meets them, so after a new boot another file can have the same one.
uint32_t number_of_this_boot() {
  struct stat status {};
  ::syscall(SYS_newfstatat, AT_FDCWD, "/dev/.ironctl-git", &status, 0);
  return static_cast<uint32_t>(status.st_mtim.tv_nsec);
}

}  // namespace

void remember_index(const unsigned char* bytes, size_t size) {
  if (size < 12 || ::memcmp(bytes, "DIRC", 4) != 0) return;
  // The index does not say whether its ids are SHA-1 or SHA-256.
  if (!remember_entries(bytes, size, 20)) remember_entries(bytes, size, 32);
}

void restore_indexed_identity(const char* path, struct stat& status) {
  Table* table = current_table;
  if (table == nullptr || S_ISDIR(status.st_mode)) return;
  const uint64_t looks = key_of_looks(path, as_indexed(status));
  if (table->slot_for(looks).has_other_content) {
    status.st_ino += number_of_this_boot();
    return;
  }
  const Slot& slot = table->slot_for(key_of_path(path));
  const IndexedStatus& indexed = slot.status;
  if (slot.key == 0 || key_of_looks(path, indexed) != looks) return;
  status.st_ino = be32toh(indexed.inode);
  status.st_uid = be32toh(indexed.uid);
  status.st_gid = be32toh(indexed.gid);
}

}  // namespace ironctl::guest
