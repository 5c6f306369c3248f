#include "copy/sync.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/refs.hpp"
#include "copy/commits.hpp"
#include "copy/thin_copy.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

// The session's directory names the last such snapshot, which is the next one's cache.
TreeEntry snapshot_of_workspace(PrivateCopy& copy, const TreePlace& workspace,
                                std::vector<std::string>& notes) {
  CheckpointStore& store = copy.store();
  // It clears away the temporary files of a killed apply or undo.
  const History history(store, workspace);
  notes = history.notes();
  const std::optional<TreeEntry> cache = store.root(copy.paths().directory);
  const Snapshot snapshot =
      take_snapshot(store, workspace, cache.value_or(store.root(workspace.root).value_or(TreeEntry())),
                    SnapshotUse::kReview);
  store.set_root(copy.paths().directory, snapshot.root);
  for (const auto& [path, why] : snapshot.failures) {
    if (why == Omission::kUnreadable || why == Omission::kTooDeep)
      notes.push_back(fmt::format("{} {}, and was left out", path, describe(why)));
  }
  return snapshot.root;
}

void plan_missing_objects(PrivateCopy& copy, const TreePlace& workspace, const RelPath& git_dir,
                          TreeEdit& edit) {
  const RelPath objects = git_dir / "objects";
  if (workspace.hidden.contains(objects.str())) return;
  std::set<RelPath> present;
  for_each_object(copy.paths().place(), git_dir,
                  [&](int /*directory*/, const RelPath& object) { present.insert(object); });
  if (edit.at(objects).is_absent()) edit.put(objects, {.kind = EntryKind::kDirectory, .mode = 0755});
  for_each_object(workspace, git_dir, [&](int directory, const RelPath& object) {
    if (present.contains(object) || workspace.hidden.contains(object.str()) ||
        workspace.hidden.contains(object.parent().str()))
      return;
    // The store needs no copy of it.
    const TreeEntry entry =
        read_leaf(copy.store(), directory, name_of(object), object.str(), Omission::kLost);
    if (entry.kind == EntryKind::kFile && entry.id) edit.put(object, entry);
  });
}

}  // namespace

SyncReport sync_copy(PrivateCopy& copy, const std::set<HostPath>& hidden) {
  CheckpointStore& store = copy.store();
  TreePlace workspace = copy.workspace_place();
  for (const HostPath& path : hidden) workspace.hide(path);
  std::vector<std::string> notes;
  const TreeEntry now = snapshot_of_workspace(copy, workspace, notes);
  copy.history().catch_up();
  const Review review = copy.review();

  // A repository that the copy has keeps its own files. One that is new comes whole.
  std::vector<TreeChange> changes = compare_trees(store, copy.baseline().root, now);
  std::vector<RelPath> known_repositories;
  std::vector<RelPath> new_repositories;
  walk_tree(store, now, [&](const std::string& path, const TreeEntry& entry) {
    if (entry.name != "objects" || within_repository(path) != "objects") return;
    const RelPath git_dir = RelPath(path).parent();
    if (entry_at(store, copy.baseline().root, git_dir).is_absent()) {
      if (entry_at(store, review.root, git_dir / "HEAD").is_absent()) new_repositories.push_back(git_dir);
    } else if (entry_at(store, review.root, git_dir).is_directory()) {
      known_repositories.push_back(git_dir);
    }
  });
  std::erase_if(changes, [&](const TreeChange& change) {
    if (change.after.is_opaque() || (same_content(change.before, change.after) &&
                                     change.before.is_program() == change.after.is_program()))
      return true;
    const bool is_submodules_pointer = !change.path.parent().empty() &&
                                       !is_in_git_dir(change.path.parent().str()) &&
                                       !change.before.is_directory() && !change.after.is_directory();
    return is_in_git_dir(change.path.str()) && !is_submodules_pointer &&
           std::ranges::none_of(new_repositories,
                                [&](const RelPath& git_dir) { return change.path.is_within(git_dir); });
  });

  TreeEdit edit(store, copy.history().place(), &workspace);
  std::set<RelPath> conflicts = edit.merge(changes, {.only_execute_bit = true});
  std::erase_if(changes, [&](const TreeChange& change) {
    for (RelPath path = change.path; !path.empty(); path = path.parent()) {
      if (conflicts.contains(path)) return true;
    }
    return false;
  });
  SyncReport report;
  for (const RelPath& git_dir : new_repositories) plan_missing_objects(copy, workspace, git_dir, edit);
  for (const RelPath& git_dir : known_repositories) {
    plan_missing_objects(copy, workspace, git_dir, edit);
    const CommitPlan plan = plan_commits_to_copy(copy, review, workspace, now, git_dir, edit);
    changes.insert(changes.end(), plan.baseline_changes.begin(), plan.baseline_changes.end());
    report.commit_lines.insert(report.commit_lines.end(), plan.lines.begin(), plan.lines.end());
    notes.insert(notes.end(), plan.notes.begin(), plan.notes.end());
  }
  report.edit = copy.history().write(edit, {.action = Checkpoint::Action::kSync, .command = "ironctl sync"},
                                     {copy.baseline_step(std::move(changes))});
  report.edit.conflicts.merge(conflicts);
  report.edit.notes.insert(report.edit.notes.end(), notes.begin(), notes.end());
  std::erase_if(report.edit.done,
                [](const TreeChange& change) { return !within_git_dir(change.path.str()).empty(); });
  if (report.edit.failure.empty()) mark_as_whole(copy.paths());
  return report;
}

}  // namespace ironctl
