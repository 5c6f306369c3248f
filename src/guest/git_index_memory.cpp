#include "guest/git_index_memory.hpp"

#include <endian.h>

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

struct Slot {
  uint64_t path_hash;  // 0 if it is free
  IndexedStatus status;
};

// Open addressing, at most half full. The slots follow it.
struct Table {
  size_t capacity;
  size_t used;

  Slot& slot_for(uint64_t hash) {
    auto* slots = reinterpret_cast<Slot*>(this + 1);
    size_t at = hash % capacity;
    while (slots[at].path_hash != 0 && slots[at].path_hash != hash) at = (at + 1) % capacity;
    return slots[at];
  }
};

// An interposed function has no other place for state. Threads may be reading an old table, so none is freed.
std::atomic<Table*> current_table;

// FNV-1a.
uint64_t hash_of_path(const char* path) {
  uint64_t hash = 0xcbf29ce484222325;
  for (; *path != '\0'; ++path) hash = (hash ^ static_cast<unsigned char>(*path)) * 0x100000001b3;
  return hash | 1;
}

void remember_entry(uint64_t hash, const IndexedStatus& status) {
  Table* table = current_table;
  if (table == nullptr || table->used * 2 >= table->capacity) {
    const size_t capacity = table == nullptr ? 1021 : table->capacity * 4 + 1;
    auto* larger = static_cast<Table*>(::calloc(1, sizeof(Table) + capacity * sizeof(Slot)));
    if (larger == nullptr) return;
    *larger = {capacity, table == nullptr ? 0 : table->used};
    for (size_t at = 0; table != nullptr && at < table->capacity; ++at) {
      const Slot& old = reinterpret_cast<Slot*>(table + 1)[at];
      if (old.path_hash != 0) larger->slot_for(old.path_hash) = old;
    }
    current_table = table = larger;
  }
  Slot& slot = table->slot_for(hash);
  table->used += slot.path_hash == 0 ? 1 : 0;
  slot = {hash, status};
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
    remember_entry(hash_of_path(path), status);
    start = shares_prefixes ? at + 1 : start + ((at - start + 8) & ~size_t{7});
  }
  return true;
}

bool is_same_time(timespec time, uint32_t seconds, uint32_t nanoseconds) {
  return static_cast<uint32_t>(time.tv_sec) == be32toh(seconds) && time.tv_nsec == be32toh(nanoseconds);
}

}  // namespace

void remember_index(const unsigned char* bytes, size_t size) {
  if (size < 12 || ::memcmp(bytes, "DIRC", 4) != 0) return;
  // The index does not say whether its ids are SHA-1 or SHA-256.
  if (!remember_entries(bytes, size, 20)) remember_entries(bytes, size, 32);
}

void restore_indexed_identity(const char* path, struct stat& status, timespec copied_at) {
  Table* table = current_table;
  if (table == nullptr || S_ISDIR(status.st_mode)) return;
  const Slot& slot = table->slot_for(hash_of_path(path));
  const IndexedStatus& indexed = slot.status;
  const timespec changed = status.st_ctim;
  const bool is_as_copied = changed.tv_sec == copied_at.tv_sec ? changed.tv_nsec <= copied_at.tv_nsec
                                                               : changed.tv_sec < copied_at.tv_sec;
  if (slot.path_hash == 0 || !is_same_time(status.st_mtim, indexed.modified, indexed.modified_ns) ||
      !(is_as_copied || is_same_time(changed, indexed.changed, indexed.changed_ns)))
    return;
  status.st_ctim = {be32toh(indexed.changed), be32toh(indexed.changed_ns)};
  status.st_ino = be32toh(indexed.inode);
  status.st_uid = be32toh(indexed.uid);
  status.st_gid = be32toh(indexed.gid);
}

}  // namespace ironctl::guest
