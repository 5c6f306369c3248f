#include "checkpoint/tree_changes.hpp"

#include <algorithm>

#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

bool is_never_compared(const TreeEntry& entry) {
  return entry.omission == Omission::kCache || entry.omission == Omission::kHidden;
}

bool differs(const TreeEntry& before, const TreeEntry& after) {
  if (before.is_opaque() && after.is_opaque())
    return before.omission == Omission::kTooLarge &&
           (before.stamp != after.stamp || before.size != after.size);
  return !same_content(before, after) || before.mode != after.mode;
}

void compare_below(CheckpointStore& store, const std::string& prefix, const TreeEntry& before,
                   const TreeEntry& after, std::vector<TreeChange>& changes) {
  if (before.is_opaque() || (before.is_directory() && after.is_directory() && before.id == after.id)) return;
  const auto old_entries = store.listing(before);
  const auto new_entries = store.listing(after);
  const TreeEntry none;
  const TreeEntry missing{.omission =
                              after.is_opaque() && !after.is_leaf() ? after.omission : Omission::kNone};
  auto old = old_entries->begin();
  auto now = new_entries->begin();
  while (old != old_entries->end() || now != new_entries->end()) {
    const int order = old == old_entries->end()   ? 1
                      : now == new_entries->end() ? -1
                                                  : old->name.compare(now->name);
    const TreeEntry& from = order <= 0 ? *old++ : none;
    const TreeEntry& to = order >= 0 ? *now++ : missing;
    const std::string& name = order <= 0 ? from.name : to.name;
    if (is_never_compared(from) || to.omission == Omission::kHidden ||
        (is_never_compared(to) && from.is_absent()))
      continue;
    if (differs(from, to)) changes.push_back({RelPath(prefix + name), from, to});
    if (from.is_directory() || to.is_directory())
      compare_below(store, prefix + name + "/", from, to, changes);
  }
}

void walk_below(CheckpointStore& store, const std::string& prefix, const TreeEntry& directory,
                const std::function<void(const std::string&, const TreeEntry&)>& visit) {
  const auto listing = store.listing(directory);
  for (const TreeEntry& entry : *listing) {
    visit(prefix + entry.name, entry);
    if (entry.is_directory()) walk_below(store, prefix + entry.name + "/", entry, visit);
  }
}

struct EditNode {
  const TreeEntry* wanted = nullptr;
  std::map<std::string, EditNode> below;
};

TreeEntry edited(CheckpointStore& store, const TreeEntry& old, const EditNode& node) {
  TreeEntry entry = node.wanted != nullptr ? *node.wanted : old;
  entry.stamp = 0;
  if (old.is_directory() && old.is_opaque() && node.wanted == nullptr) return old;
  if (node.wanted != nullptr && (entry.is_leaf() || entry.is_opaque())) return entry;
  const auto known = store.listing(old);
  Listing listing;
  std::ranges::copy_if(*known, std::back_inserter(listing),
                       [&](const TreeEntry& child) { return !node.below.contains(child.name); });
  for (const auto& [name, below] : node.below) {
    const TreeEntry* found = find_entry(*known, name);
    TreeEntry child = edited(store, found != nullptr ? *found : TreeEntry(), below);
    child.name = name;
    if (!child.is_absent()) listing.push_back(std::move(child));
  }
  if (listing.empty() && !entry.is_directory()) return entry;
  std::ranges::sort(listing, {}, &TreeEntry::name);
  const Content content = store.put_listing(std::move(listing));
  return {.kind = EntryKind::kDirectory,
          .mode = entry.is_directory() ? entry.mode
                  : old.is_directory() ? old.mode
                                       : 0755,
          .size = content.size,
          .id = content.id};
}

}  // namespace

std::string_view TreeChange::status() const {
  if (before.is_leaf() == after.is_leaf())
    return before.is_absent() ? "added" : after.is_absent() ? "deleted" : "modified";
  return after.is_leaf() ? "added" : "deleted";
}

std::vector<TreeChange> compare_trees(CheckpointStore& store, const TreeEntry& before,
                                      const TreeEntry& after) {
  std::vector<TreeChange> changes;
  compare_below(store, "", before, after, changes);
  std::ranges::sort(changes, {}, &TreeChange::path);
  return changes;
}

std::vector<TreeChange> reversed(std::vector<TreeChange> changes) {
  for (TreeChange& change : changes) std::swap(change.before, change.after);
  return changes;
}

TreeEntry entry_at(CheckpointStore& store, const TreeEntry& root, const RelPath& path) {
  TreeEntry entry = root;
  for (const std::string& name : path.names()) {
    const auto listing = store.listing(entry);
    const TreeEntry* found = find_entry(*listing, name);
    if (found == nullptr) return {};
    entry = *found;
  }
  return entry;
}

void walk_tree(CheckpointStore& store, const TreeEntry& root,
               const std::function<void(const std::string&, const TreeEntry&)>& visit) {
  walk_below(store, "", root, visit);
}

TreeEntry edit_tree(CheckpointStore& store, const TreeEntry& root, const std::vector<TreeChange>& changes) {
  EditNode top;
  for (const TreeChange& change : changes) {
    EditNode* node = &top;
    for (const std::string& name : change.path.names()) node = &node->below[name];
    node->wanted = &change.after;
  }
  return changes.empty() ? root : edited(store, root, top);
}

std::vector<ChangedFile> summarize(const std::vector<TreeChange>& changes) {
  std::map<std::string, std::string> statuses;
  for (const TreeChange& change : changes) {
    const std::string& path = change.path.str();
    // Below a directory that is no longer looked into.
    if (change.after.kind == EntryKind::kAbsent && change.after.is_opaque()) continue;
    if (const std::string_view inside = within_git_dir(path); !inside.empty()) {
      statuses.try_emplace(path.substr(0, path.size() - inside.size()), "modified");
      continue;
    }
    if (!change.path.parent().empty()) statuses.erase(change.path.parent().str() + "/");
    statuses[change.before.is_leaf() || change.after.is_leaf() ? path : path + "/"] = change.status();
  }
  std::vector<ChangedFile> files;
  files.reserve(statuses.size());
  for (auto& [name, status] : statuses) files.push_back({name, std::move(status)});
  return files;
}

}  // namespace ironctl
