#include "checkpoint/held_versions.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "checkpoint/refs.hpp"
#include "wire/codec.hpp"

namespace ironctl {
namespace {

struct StoredItem {
  Quarantine::Item item;
  FileVersion version;

  void visit(auto& field) {
    field(item.id, item.path, item.replaces, item.time, item.base, version.kind, version.content);
  }
};

}  // namespace

TreeEntry HeldVersions::last() {
  return place_.state.empty() ? TreeEntry()
                              : store_.root(StateDir(place_.state).quarantine()).value_or(TreeEntry());
}

void HeldVersions::remember(const TreeEntry& root) {
  if (root != last()) store_.set_root(StateDir(place_.state).quarantine(), root);
}

TreeEntry HeldVersions::now() {
  if (place_.state.empty()) return {};
  const auto known = store_.listing(last());
  std::vector<TreeChange> items;
  for (const Quarantine::Item& item : Quarantine(place_.state).list()) {
    if (!HostPath(item.path).is_within(HostPath(place_.root))) continue;
    // An item never changes.
    if (const TreeEntry* entry = find_entry(*known, item.id)) {
      items.push_back({RelPath(item.id), {}, *entry});
      continue;
    }
    try {
      const std::string bytes = wire::encode(StoredItem{item, item.read()});
      if (store_.has_room(bytes.size())) items.push_back({RelPath(item.id), {}, text_entry(store_, bytes)});
    } catch (const Error& error) {
      log(LogLevel::kDebug, item.place + " is shown to no sandbox, so undo leaves it in the quarantine",
          error);
    }
  }
  return edit_tree(store_, {}, items);
}

RelPath HeldVersions::path_of(const TreeChange& change) {
  const auto stored =
      wire::decode<StoredItem>(store_.read(change.after.is_leaf() ? change.after : change.before));
  return HostPath(stored.item.path).relative_to(HostPath(place_.root));
}

void HeldVersions::write(const std::vector<TreeChange>& changes) {
  if (changes.empty()) return;
  const Quarantine quarantine(place_.state);
  for (const TreeChange& change : changes) {
    if (change.after.is_leaf()) {
      const auto stored = wire::decode<StoredItem>(store_.read(change.after));
      quarantine.put_back(stored.item, stored.version);
    } else if (quarantine.has(change.path.str())) {
      quarantine.remove(quarantine.find(change.path.str()));
    }
  }
}

}  // namespace ironctl
