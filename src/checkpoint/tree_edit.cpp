#include "checkpoint/tree_edit.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "checkpoint/line_diff.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kMaxMergedText = 16 * kMiB;

bool may_replace(const TreeEntry& ours, const TreeEntry& base, const TreeEdit::Rules& rules) {
  // Of a file that was too large to keep, only the stamp can tell that nobody has changed it since.
  const bool has_its_stamp = base.is_opaque() && base.is_leaf() && base.stamp != 0 &&
                             ours.stamp == base.stamp && ours.inode == base.inode && ours.size == base.size;
  return same_content(ours, base) || ((rules.force || has_its_stamp) && ours.is_kept());
}

uint32_t merged_mode(const TreeEntry& base, const TreeEntry& ours, const TreeEntry& theirs,
                     const TreeEdit::Rules& rules) {
  const bool over_file = ours.kind == EntryKind::kFile;
  if (theirs.kind != EntryKind::kFile) return theirs.mode;
  if (!rules.only_execute_bit)
    return over_file && base.kind == EntryKind::kFile && ours.mode != base.mode ? ours.mode : theirs.mode;
  const bool bit_changed = base.kind != EntryKind::kFile || base.is_program() != theirs.is_program();
  if (over_file && (!bit_changed || ours.is_program() == theirs.is_program())) return ours.mode;
  const uint32_t plain = (over_file ? ours.mode & 0666 : theirs.mode & 0644) | S_IRUSR;
  return theirs.is_program() ? plain | (plain & 0444) >> 2 : plain;
}

}  // namespace

const TreeEntry& TreeEdit::at(const RelPath& path) {
  if (const auto known = slots_.find(path); known != slots_.end()) return known->second.planned;
  TreeEntry found{.kind = EntryKind::kDirectory};
  if (!path.empty()) {
    const RelPath parent = path.parent();
    at(parent);
    found = slots_.at(parent).found.is_directory() ? writer_.read(path) : TreeEntry();
  }
  return slots_.emplace(path, Slot{found, found}).first->second.planned;
}

std::vector<std::pair<std::string, bool>> TreeEdit::list(const RelPath& directory) {
  std::vector<std::pair<std::string, bool>> names;
  if (!at(directory).is_directory()) return names;
  if (slots_.at(directory).found.is_directory()) {
    for (const auto& [name, is_directory] : writer_.list(directory)) at(directory / name);
  }
  const std::string prefix = directory.str() + "/";
  for (auto slot = slots_.lower_bound(directory / "\x01");
       slot != slots_.end() && slot->first.str().starts_with(prefix); ++slot) {
    if (slot->first.parent() == directory && !slot->second.planned.is_absent())
      names.emplace_back(name_of(slot->first), slot->second.planned.is_directory());
  }
  return names;
}

void TreeEdit::add_context(const RelPath& path) {
  if (at(path).is_leaf()) context_.insert(path);
}

bool TreeEdit::put(const RelPath& path, const TreeEntry& entry) {
  if (at(path).is_directory() && !entry.is_directory()) return false;
  const RelPath parent = path.parent();
  if (!at(parent).is_directory() &&
      (!at(parent).is_absent() || !put(parent, {.kind = EntryKind::kDirectory, .mode = 0755})))
    return false;
  slots_.at(path).planned = entry;
  return true;
}

std::set<RelPath> TreeEdit::merge(const std::vector<TreeChange>& changes, const Rules& rules) {
  std::set<RelPath> conflicts;
  for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
    if (change->after.is_absent() && !merge_removal(*change, rules)) conflicts.insert(change->path);
  }
  for (const TreeChange& change : changes) {
    if (change.after.is_absent()) continue;
    if (!(change.after.is_directory() ? merge_directory(change, rules) : merge_leaf(change, rules)))
      conflicts.insert(change.path);
  }
  return conflicts;
}

bool TreeEdit::merge_removal(const TreeChange& change, const Rules& rules) {
  const TreeEntry& ours = at(change.path);
  // A directory stays without a word for as long as it holds anything.
  if (change.before.is_directory() && ours.is_directory()) remove_directory(change.path, false);
  if (change.before.is_directory() || ours.is_absent()) return true;
  return may_replace(ours, change.before, rules) && put(change.path, {});
}

bool TreeEdit::merge_directory(const TreeChange& change, const Rules& rules) {
  const TreeEntry& ours = at(change.path);
  TreeEntry directory{.kind = EntryKind::kDirectory, .mode = change.after.mode};
  if (rules.only_execute_bit) directory.mode = (directory.mode & 0755) | S_IRWXU;
  if (change.before.is_directory() || ours.is_directory()) {
    if (ours.is_directory() && change.before.is_directory() && ours.mode == change.before.mode &&
        !rules.only_execute_bit)
      put(change.path, directory);
    return true;
  }
  return (ours.is_absent() || may_replace(ours, change.before, rules)) && put(change.path, directory);
}

bool TreeEdit::merge_leaf(const TreeChange& change, const Rules& rules) {
  const TreeEntry& base = change.before;
  if (at(change.path).is_directory() && (base.is_leaf() || !remove_directory(change.path, true)))
    return false;
  const TreeEntry ours = at(change.path);
  std::optional<TreeEntry> merged = change.after;
  if (ours.is_absent()) {
    if (base.is_leaf() && !base.is_opaque() && !rules.force) return false;
  } else if (same_content(ours, change.after) ||
             (same_content(base, change.after) && ours.kind == base.kind && !ours.is_opaque())) {
    merged = ours;
  } else if (!same_content(ours, base)) {
    merged = merge_text(change, ours);
    if (!merged && may_replace(ours, base, rules)) merged = change.after;
  }
  if (merged) merged->mode = merged_mode(base, ours, change.after, rules);
  return merged && put(change.path, *merged);
}

std::optional<TreeEntry> TreeEdit::merge_text(const TreeChange& change, const TreeEntry& ours) {
  if (is_in_git_dir(change.path.str())) return std::nullopt;
  std::vector<std::string> texts;
  for (const TreeEntry* side : {&change.before, &ours, &change.after}) {
    if (side->kind != EntryKind::kFile || !side->is_kept() || side->size > kMaxMergedText)
      return std::nullopt;
    if (contains(texts.emplace_back(store_.read(*side)), {"\0", 1})) return std::nullopt;
  }
  const std::optional<std::string> text = merge_lines(texts[0], texts[1], texts[2]);
  if (!text) return std::nullopt;
  const Content content = store_.put(*text);
  return TreeEntry{.kind = EntryKind::kFile, .size = content.size, .id = content.id};
}

bool TreeEdit::remove_directory(const RelPath& path, bool and_empty_ones_below) {
  if (slots_.at(path).found.is_directory()) {
    for (const auto& [name, is_directory] : writer_.list(path)) {
      const RelPath below = path / name;
      if (and_empty_ones_below && is_directory && below.names().size() <= kMaxTreeDepth &&
          at(below).is_directory())
        remove_directory(below, true);
      if (!slots_.contains(below)) return false;
    }
  }
  const std::string prefix = path.str() + "/";
  // The least name that can follow the prefix.
  for (auto slot = slots_.lower_bound(path / "\x01");
       slot != slots_.end() && slot->first.str().starts_with(prefix); ++slot) {
    if (!slot->second.planned.is_absent()) return false;
  }
  slots_.at(path).planned = {};
  return true;
}

std::vector<TreeChange> TreeEdit::changes(bool with_context) const {
  std::vector<TreeChange> changes;
  std::set<RelPath> context = with_context ? context_ : std::set<RelPath>();
  for (auto next = slots_.rbegin(); next != slots_.rend() && !next->first.empty(); ++next) {
    const auto& [path, slot] = *next;
    const bool same = slot.found == slot.planned ||
                      (same_content(slot.found, slot.planned) && slot.found.mode == slot.planned.mode);
    if (same && !context.contains(path)) continue;
    changes.push_back({path, slot.found, slot.planned});
    if (with_context) context.insert(path.parent());
  }
  std::ranges::reverse(changes);
  return changes;
}

}  // namespace ironctl
