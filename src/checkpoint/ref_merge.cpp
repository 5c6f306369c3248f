#include "checkpoint/ref_merge.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {

std::vector<TreeChange> RefMerge::take_from(std::vector<TreeChange>& changes, const TreeEntry& from,
                                            const TreeEntry& to) {
  ours_.clear();
  for (const TreeChange& change : changes) {
    const RelPath git_dir = repository_of_ref_file(change.path);
    if (git_dir.empty() || ours_.contains(git_dir)) continue;
    const RelPath packed = git_dir / "packed-refs";
    if (!same_content(edit_.at(change.path), change.before) ||
        !same_content(edit_.at(packed), entry_at(store_, from, packed)))
      ours_[git_dir] = Refs::read_ids(store_, edit_, git_dir);
  }
  std::set<RelPath> plain_files;
  std::erase_if(changes, [&](const TreeChange& change) {
    if (!ours_.contains(repository_of_ref_file(change.path))) return false;
    if (!is_no_id(change.path, change.before) && !is_no_id(change.path, change.after)) return true;
    plain_files.insert(change.path);
    return false;
  });
  const auto as_file = [&](const std::string& id) {
    return id.empty() ? TreeEntry() : ref_entry(store_, id);
  };
  std::vector<TreeChange> moves;
  for (const auto& [git_dir, ours] : ours_) {
    const Refs base = Refs::read_ids(store_, from, git_dir);
    const Refs theirs = Refs::read_ids(store_, to, git_dir);
    auto all = base.ids;
    all.insert(theirs.ids.begin(), theirs.ids.end());
    for (const auto& [name, any_id] : all) {
      const std::string wanted = theirs.id_of(name);
      if (wanted != base.id_of(name) && wanted != ours.id_of(name) && !plain_files.contains(git_dir / name))
        moves.push_back({git_dir / name, as_file(base.id_of(name)), as_file(wanted)});
    }
  }
  return moves;
}

std::set<RelPath> RefMerge::merge(const std::vector<TreeChange>& moves, bool force) {
  std::set<RelPath> conflicts;
  std::map<RelPath, std::set<std::string>> removed;
  // Removals first, as one ref may be named like the directory of another.
  for (const bool removals : {true, false}) {
    for (const TreeChange& move : moves) {
      if (move.after.is_absent() != removals) continue;
      const RelPath git_dir = repository_of_ref_file(move.path);
      const std::string name(within_repository(move.path.str()));
      Refs& ours = ours_.at(git_dir);
      const bool is_untouched = ours.id_of(name) == trim(text_of_ref_file(store_, move.before));
      const TreeEntry loose = edit_.at(move.path).is_leaf() ? edit_.at(move.path) : TreeEntry();
      if ((!is_untouched && !force) || !ours.has_room_for(name) ||
          !edit_.merge({{move.path, loose, move.after}}, {}).empty()) {
        conflicts.insert(move.path);
      } else if (removals) {
        ours.ids.erase(name);
        removed[git_dir].insert(name);
      }
    }
  }
  for (const auto& [git_dir, names] : removed) remove_packed(git_dir, names);
  return conflicts;
}

bool RefMerge::is_no_id(const RelPath& path, const TreeEntry& entry) {
  return entry.is_leaf() && within_repository(path.str()) != "packed-refs" &&
         !is_object_id(trim(text_of_ref_file(store_, entry)));
}

void RefMerge::remove_packed(const RelPath& git_dir, const std::set<std::string>& names) {
  const TreeEntry packed = edit_.at(git_dir / "packed-refs");
  const std::string old = text_of_ref_file(store_, packed);
  std::string kept;
  bool dropped = false;
  for (const std::string& line : split(old, '\n')) {
    // Such a line says what the tag before it leads to.
    if (!line.starts_with('^')) dropped = names.contains(line.substr(line.find(' ') + 1));
    if (!dropped) kept += line + "\n";
  }
  if (kept == old) return;
  TreeEntry entry = text_entry(store_, kept);
  entry.mode = packed.mode;
  edit_.put(git_dir / "packed-refs", entry);
}

}  // namespace ironctl
