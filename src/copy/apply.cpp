#include "copy/apply.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "checkpoint/ignore.hpp"
#include "checkpoint/protection.hpp"
#include "copy/commits.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

// What the copy's git would not list, by the .gitignore files of a review.
class IgnoredPaths {
 public:
  IgnoredPaths(PrivateCopy& copy, const Review& review) : copy_(copy), root_(review.root) {}

  bool contains(const RelPath& path) {
    const Directory& parent = directory(path.parent());
    return (parent.ignored || parent.rules.matches(path.str(), false)) && !parent.rules.tracks(path.str());
  }

 private:
  struct Directory {
    IgnoreRules rules;
    bool ignored = false;
  };

  const Directory& directory(const RelPath& path) {
    if (const auto known = directories_.find(path); known != directories_.end()) return known->second;
    Directory made =
        path.empty() ? Directory{IgnoreRules::above(copy_.paths().workspace)} : directory(path.parent());
    made.ignored = made.ignored || (!path.empty() && made.rules.matches(path.str(), true));
    const std::string prefix = path.empty() ? "" : path.str() + "/";
    if (!entry_at(copy_.store(), root_, path / ".git").is_absent())
      made.rules = made.rules.in_repository(prefix, copy_.paths().place().host_path(path));
    const TreeEntry file = entry_at(copy_.store(), root_, path / ".gitignore");
    if (file.kind == EntryKind::kFile && file.is_kept() && file.size <= kMiB)
      made.rules = made.rules.with_file(prefix, copy_.store().read(file));
    return directories_.emplace(path, std::move(made)).first->second;
  }

  PrivateCopy& copy_;
  TreeEntry root_;
  std::map<RelPath, Directory> directories_;
};

void refuse_unless_room(const std::vector<TreeChange>& changes, const TreePlace& source,
                        const std::string& workspace) {
  constexpr uint64_t kBlock = 512;
  uint64_t bytes = 0;
  for (const TreeChange& change : changes) {
    // Holes stay holes.
    const Fd file = change.after.size > kMiB ? source.open_file(change.path) : Fd();
    bytes += file ? std::min<uint64_t>(change.after.size, status_of(file).st_blocks * kBlock)
                  : std::min(change.after.size, kMiB);
  }
  struct statvfs disk {};
  if (::statvfs(workspace.c_str(), &disk) == 0 && bytes > disk.f_bavail * disk.f_frsize) {
    throw Error(fmt::format(
        "the changes need {}, which the workspace's disk does not have. Free some space, or name fewer paths",
        describe_size(bytes)));
  }
}

// The files to apply, and the directories that go with them.
std::vector<TreeChange> choose_changes(PrivateCopy& copy, const Review& review, const ApplyRequest& request,
                                       const Protection& protection, ApplyReport& report) {
  IgnoredPaths ignored(copy, review);
  std::set<RelPath> unused(request.paths.begin(), request.paths.end());
  std::set<RelPath> files;
  std::set<RelPath> emptied;
  for (const TreeChange& change : review.files()) {
    bool chosen = request.paths.empty();
    bool allowed = !protection.covers_for_apply(change.path, true);
    for (const RelPath& path : request.paths) {
      if (!change.path.is_within(path)) continue;
      chosen = true;
      allowed = allowed || path == change.path || protection.covers_for_apply(path, false);
      unused.erase(path);
    }
    if (!chosen) continue;
    if (request.skip_ignored && ignored.contains(change.path)) {
      ++report.skipped;
    } else if (!allowed) {
      report.edit.left_alone.insert(change.path);
    } else {
      files.insert(change.path);
      for (RelPath above = change.path.parent(); change.after.is_absent() && emptied.insert(above).second;)
        above = above.parent();
    }
  }
  unused.erase(RelPath());
  if (!unused.empty()) {
    throw Error(fmt::format(
        "nothing has changed at {}, and nothing was applied. `ironctl diff --stat` lists the changes",
        quote(unused.begin()->str())));
  }
  std::vector<TreeChange> chosen;
  std::ranges::copy_if(review.changes, std::back_inserter(chosen), [&](const TreeChange& change) {
    return files.contains(change.path) || (change.after.is_absent() && emptied.contains(change.path));
  });
  return chosen;
}

}  // namespace

ApplyReport apply_changes(PrivateCopy& copy, const ApplyRequest& request) {
  const TreePlace source = copy.paths().place();
  const Protection protection(copy.paths().workspace, request.policy_files);
  const Review review = request.at ? copy.review_at(*request.at) : copy.review();
  ApplyReport report;
  std::vector<TreeChange> chosen = choose_changes(copy, review, request, protection, report);
  refuse_unless_room(chosen, source, copy.paths().workspace);

  History history(copy.store(), copy.workspace_place());
  history.catch_up();
  TreeEdit edit(copy.store(), history.place(), &source);
  report.edit.conflicts = edit.merge(chosen, {.only_execute_bit = true});
  report.refused = !report.edit.conflicts.empty();
  if (report.refused) return report;
  std::vector<TreeChange> for_baseline = chosen;
  if (request.commits) {
    CommitPlan plan = plan_commits_to_workspace(copy, review, edit, [&](const RelPath& git_dir) {
      const RelPath worktree(git_dir.str().substr(0, ("/" + git_dir.str() + "/").find("/.git/")));
      return worktree.empty() || !protection.covers_for_apply(worktree, false);
    });
    for_baseline.insert(for_baseline.end(), plan.baseline_changes.begin(), plan.baseline_changes.end());
    report.commit_lines = std::move(plan.lines);
  }
  std::set<RelPath> unwritten;
  for (const TreeChange& change : edit.changes()) unwritten.insert(change.path);

  const std::set<RelPath> left_alone = std::move(report.edit.left_alone);
  report.edit = history.write(edit,
                              {.action = Checkpoint::Action::kApply,
                               .command = "ironctl apply " + HostPath(copy.paths().directory).name(),
                               .policy_files = request.policy_files},
                              {copy.baseline_step(std::move(for_baseline))});
  report.edit.left_alone = left_alone;
  for (const TreeChange& change : std::exchange(report.edit.done, {})) {
    unwritten.erase(change.path);
    if (!change.before.is_kept())
      report.edit.notes.push_back(fmt::format("undo cannot bring back the old {}, which {}",
                                              change.path.str(), describe(change.before.omission)));
  }
  std::vector<TreeChange> remaining;
  for (TreeChange& file : review.files()) {
    const bool applied = !unwritten.contains(file.path) &&
                         std::ranges::binary_search(chosen, file.path, {}, &TreeChange::path);
    (applied ? report.edit.done : remaining).push_back(std::move(file));
  }
  for (const RelPath& path : review.unknown)
    report.edit.notes.push_back(fmt::format("{} is not in that checkpoint, and was left out", path.str()));
  if (!unwritten.empty()) report.commit_lines.clear();
  if (request.paths.empty() && unwritten.empty() && report.edit.failure.empty()) copy.set_declined(remaining);
  if (report.edit.failure.empty()) report.unapplied_commits = find_unapplied_commits(copy, review);
  return report;
}

}  // namespace ironctl
