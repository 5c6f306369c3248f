#include "checkpoint/tree.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace ironctl {
namespace {

// Seven bits a byte, the lowest first.
void put_varint(std::string& bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

std::string_view take_bytes(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) throw Error("a directory in the checkpoints is damaged");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(take_bytes(bytes, 1)[0]);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

template <typename T>
void put_fixed(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <typename T>
void take_fixed(std::string_view& bytes, T& value) {
  std::memcpy(&value, take_bytes(bytes, sizeof value).data(), sizeof value);
}

}  // namespace

std::string_view describe(Omission omission) {
  switch (omission) {
    case Omission::kNone:
      break;
    case Omission::kIgnored:
      return "is ignored by git, and holds more than 1 MiB or 256 entries";
    case Omission::kCache:
      return "is a cache that git ignores";
    case Omission::kTooLarge:
      return "is larger than 256 MiB, or 2 GiB in .git";
    case Omission::kNoRoom:
      return "did not fit into the store's 8 GiB, or onto its disk";
    case Omission::kUnreadable:
      return "cannot be read";
    case Omission::kTooDeep:
      return "is nested deeper than 256 directories";
    case Omission::kHidden:
      return "is ironctl's own, or hidden";
    case Omission::kLost:
      return "is not in the store any more";
  }
  return "is kept";
}

bool same_content(const TreeEntry& a, const TreeEntry& b) {
  if (a.is_opaque() || b.is_opaque() || a.kind != b.kind) return false;
  return !a.is_leaf() || a.id == b.id || (a.meaning != 0 && a.meaning == b.meaning);
}

const TreeEntry* find_entry(const Listing& listing, std::string_view name) {
  const auto found = std::ranges::lower_bound(listing, name, {}, &TreeEntry::name);
  return found != listing.end() && found->name == name ? &*found : nullptr;
}

std::string encode_listing(const Listing& listing) {
  std::string bytes;
  put_varint(bytes, listing.size());
  for (const TreeEntry& entry : listing) {
    put_varint(bytes, entry.name.size());
    bytes += entry.name;
    for (const uint64_t number :
         {static_cast<uint64_t>(entry.kind) | static_cast<uint64_t>(entry.omission) << 2,
          uint64_t{entry.mode}, entry.size, entry.meaning, entry.inode})
      put_varint(bytes, number);
    put_fixed(bytes, entry.stamp);
    put_fixed(bytes, entry.id);
  }
  return bytes;
}

Listing decode_listing(std::string_view bytes) {
  const uint64_t count = take_varint(bytes);
  Listing listing(std::min<uint64_t>(count, bytes.size()));
  for (TreeEntry& entry : listing) {
    entry.name = take_bytes(bytes, take_varint(bytes));
    const uint64_t kinds = take_varint(bytes);
    entry.kind = static_cast<EntryKind>(kinds & 3);
    entry.omission = static_cast<Omission>(kinds >> 2);
    entry.mode = take_varint(bytes);
    entry.size = take_varint(bytes);
    entry.meaning = take_varint(bytes);
    entry.inode = take_varint(bytes);
    take_fixed(bytes, entry.stamp);
    take_fixed(bytes, entry.id);
  }
  return listing;
}

}  // namespace ironctl
