#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What a snapshot is made of. A directory's entry names a listing, so a snapshot is its root's entry.
namespace ironctl {

// XXH3-128 under the store's secret seed, so that no command can prepare two contents with one id.
struct ObjectId {
  uint64_t low = 0;
  uint64_t high = 0;

  explicit operator bool() const { return low != 0 || high != 0; }
  auto operator<=>(const ObjectId&) const = default;
};

struct ObjectIdHash {
  size_t operator()(const ObjectId& id) const { return id.low; }
};

// The numbers of both are stored.
enum class EntryKind : uint8_t { kAbsent, kFile, kSymlink, kDirectory };

// Why the store lacks an entry's content.
enum class Omission : uint8_t {
  kNone,
  kIgnored,
  kCache,
  kTooLarge,
  kNoRoom,
  kUnreadable,
  kTooDeep,
  kHidden,  // it is no part of this tree
  kLost,
};

// To follow "it": "is larger than ...".
std::string_view describe(Omission omission);

struct TreeEntry {
  std::string name;
  EntryKind kind = EntryKind::kAbsent;
  Omission omission = Omission::kNone;
  uint32_t mode = 0;  // the permission bits
  uint64_t size = 0;  // of the content, or the listing
  ObjectId id;        // may be known although the content is omitted
  // For git's index, a hash of its entries without their stat data. It then counts in the id's place.
  uint64_t meaning = 0;
  // While the file has this inode and change time, it need not be read. The time is 0 if it proves nothing.
  uint64_t inode = 0;
  uint64_t stamp = 0;

  [[nodiscard]] bool is_kept() const { return omission == Omission::kNone; }
  // Nothing is known of its content. All that lies in such a directory is opaque and of the kind kAbsent.
  [[nodiscard]] bool is_opaque() const { return !is_kept() && !id; }
  [[nodiscard]] bool is_absent() const { return kind == EntryKind::kAbsent && is_kept(); }
  [[nodiscard]] bool is_directory() const { return kind == EntryKind::kDirectory; }
  [[nodiscard]] bool is_leaf() const { return kind == EntryKind::kFile || kind == EntryKind::kSymlink; }
  [[nodiscard]] bool is_program() const { return kind == EntryKind::kFile && (mode & 0100) != 0; }

  bool operator==(const TreeEntry&) const = default;
  void visit(auto& field) { field(name, kind, omission, mode, size, id.low, id.high, meaning, inode, stamp); }
};

// Whatever their modes. Any two directories have the same, as their entries are compared one by one.
bool same_content(const TreeEntry& a, const TreeEntry& b);

// Sorted by name.
using Listing = std::vector<TreeEntry>;

// Null if there is none.
const TreeEntry* find_entry(const Listing& listing, std::string_view name);

std::string encode_listing(const Listing& listing);
Listing decode_listing(std::string_view bytes);

}  // namespace ironctl
