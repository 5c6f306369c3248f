#include "checkpoint/undo.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "checkpoint/protection.hpp"
#include "checkpoint/ref_merge.hpp"
#include "checkpoint/sole_copies.hpp"
#include "workspace/git.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

bool is_chosen(const std::vector<RelPath>& named, const RelPath& path) {
  return named.empty() ||
         std::ranges::any_of(named, [&](const RelPath& outer) { return path.is_within(outer); });
}

// The .git that it is, or lies in. Empty if there is none.
RelPath git_dir_of(const RelPath& path) {
  const size_t at = ("/" + path.str() + "/").find("/.git/");
  return at == std::string::npos ? RelPath() : RelPath(path.str().substr(0, at) + ".git");
}

// git writes these anew whenever it packs, so a later version is nobody's work.
bool is_made_by_packing(const RelPath& path) {
  const std::string_view inside = within_repository(path.str());
  return inside == "info/refs" || inside == "objects/info/packs" ||
         inside.starts_with("objects/info/commit-graph");
}

// The ones to take back, the newest first.
std::vector<Checkpoint> choose(History& history, const std::vector<Checkpoint>& steps,
                               const UndoRequest& request) {
  if (request.to) {
    const auto oldest = std::ranges::find(steps, *request.to, &Checkpoint::id);
    if (oldest == steps.end())
      throw Error(fmt::format("there is no checkpoint {} to go back to. `ironctl checkpoints` lists them",
                              *request.to));
    return {steps.rbegin(), std::make_reverse_iterator(oldest)};
  }
  const auto is_named = [&](const TreeChange& change) { return is_chosen(request.paths, change.path); };
  const auto is_named_item = [&](const TreeChange& change) {
    return is_chosen(request.paths, history.held().path_of(change));
  };
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (!request.paths.empty() &&
        std::ranges::none_of(compare_trees(history.store(), step->before, step->after), is_named) &&
        std::ranges::none_of(compare_trees(history.store(), step->held_before, step->held_after),
                             is_named_item))
      continue;
    if (step->action != Checkpoint::Action::kCommand) return {*step};
    // A long command has several.
    std::vector<Checkpoint> all;
    std::copy_if(step, steps.rend(), std::back_inserter(all),
                 [&](const Checkpoint& other) { return other.token == step->token; });
    return all;
  }
  throw Error(request.paths.empty()
                  ? "no command has changed anything here, so there is nothing to undo"
                  : "no checkpoint has a change at those paths. `ironctl checkpoints` lists the changes");
}

class Undoer {
 public:
  Undoer(History& history, const UndoRequest& request)
      : history_(history), store_(history.store()), request_(request), edit_(store_, history.place()) {}

  UndoReport run() {
    history_.catch_up();
    const std::vector<Checkpoint> steps = history_.steps();
    report_.undone = choose(history_, steps, request_);
    const Checkpoint& oldest = report_.undone.back();
    if (!request_.to && oldest.id == steps.back().id && oldest.action == Checkpoint::Action::kUndo &&
        oldest.state == Checkpoint::State::kInterrupted)
      return resume(oldest);
    for (const Checkpoint& step : steps) {
      if (step.id < oldest.id) report_.previous = step;
      policy_files_.insert(step.policy_files.begin(), step.policy_files.end());
    }
    request_.exact ? plan_exactly(oldest) : plan_step_by_step();
    for (const Checkpoint& step : report_.undone) {
      for (const BaselineMove& move : step.moves)
        follow(move, reversed(compare_trees(store_, move.before, move.after)));
    }
    const std::string range =
        oldest.id == report_.undone.front().id ? "" : fmt::format(" to {}", report_.undone.front().id);
    const TreeEntry held = history_.held().now();
    return write({.action = Checkpoint::Action::kUndo,
                  .command = fmt::format("ironctl undo (of {}{})", oldest.id, range),
                  .policy_files = {policy_files_.begin(), policy_files_.end()},
                  .held_before = held,
                  .held_after = plan_held(held)});
  }

 private:
  TreeEntry plan_held(TreeEntry held) {
    for (const Checkpoint& step : report_.undone) {
      std::vector<TreeChange> changes = reversed(compare_trees(store_, step.held_before, step.held_after));
      std::erase_if(changes, [&](const TreeChange& change) {
        return !is_chosen(request_.paths, history_.held().path_of(change));
      });
      held = edit_tree(store_, held, changes);
    }
    return held;
  }

  UndoReport resume(const Checkpoint& interrupted) {
    report_.resumed = true;
    conflicts_ =
        edit_.merge(compare_trees(store_, interrupted.before, interrupted.after), {.force = request_.force});
    for (const BaselineMove& move : interrupted.moves)
      follow(move, compare_trees(store_, move.before, move.after));
    return write(interrupted);
  }

  UndoReport write(Checkpoint checkpoint) {
    for (const TreeChange& change : compare_trees(store_, checkpoint.held_before, checkpoint.held_after)) {
      std::string& id = report_.held[history_.held().path_of(change)];
      if (change.after.is_leaf()) id = change.path.str();
    }
    std::erase_if(conflicts_, is_made_by_packing);
    report_.edit = history_.write(edit_, std::move(checkpoint), std::move(baseline_steps_));
    report_.edit.conflicts.merge(conflicts_);
    report_.edit.left_alone = std::move(left_alone_);
    for (const auto& [path, why] : not_kept_) report_.not_kept.push_back({path, why});
    return std::move(report_);
  }

  void follow(const BaselineMove& move, std::vector<TreeChange> changes) {
    std::erase_if(changes, [&](const TreeChange& change) {
      return conflicts_.contains(change.path) ||
             (!report_.resumed && !is_chosen(request_.paths, change.path));
    });
    baseline_steps_.push_back({move.directory, move.token, std::move(changes)});
  }

  void plan_exactly(const Checkpoint& oldest) {
    if (oldest.action != Checkpoint::Action::kCommand)
      throw Error(fmt::format(
          "the checkpoint {} holds only the paths that it wrote. Give --exact with a command's", oldest.id));
    const Checkpoint whole{
        .before = oldest.before, .after = history_.advance().root, .started = oldest.started};
    const std::vector<TreeChange> changes = reversed(compare_trees(store_, whole.before, whole.after));
    for (const TreeChange& change : changes) {
      if (is_repository_removal(change)) removed_repositories_.insert(change.path);
    }
    plan(changes, whole);
  }

  void plan_step_by_step() {
    std::vector<std::vector<TreeChange>> each;
    for (const Checkpoint& step : report_.undone)
      each.push_back(reversed(compare_trees(store_, step.before, step.after)));
    std::map<RelPath, size_t> made_at;
    for (size_t i = 0; i < each.size(); ++i) {
      for (const TreeChange& change : each[i]) {
        if (name_of(change.path) != ".git") continue;
        if (is_repository_removal(change)) made_at[change.path] = i;
        if (change.after.is_directory() && !change.before.is_directory()) made_at.erase(change.path);
      }
    }
    // A repository goes whole or not at all.
    for (const auto& [git_dir, step] : made_at) {
      if (!is_chosen(request_.paths, git_dir)) continue;
      (request_.force || !has_users_work(git_dir, step) ? removed_repositories_ : conflicts_).insert(git_dir);
    }
    for (size_t i = 0; i < each.size(); ++i) plan(std::move(each[i]), report_.undone[i]);
  }

  static bool is_repository_removal(const TreeChange& change) {
    return name_of(change.path) == ".git" && change.before.is_directory() && !change.after.is_directory();
  }

  // Whether anything but the checkpoints up to `made_at` has changed it.
  bool has_users_work(const RelPath& git_dir, size_t made_at) {
    TreeEntry then;
    for (size_t i = made_at + 1; i-- > 0;) {
      const Checkpoint& step = report_.undone[i];
      const TreeEntry before = entry_at(store_, step.before, git_dir);
      if (step.action == Checkpoint::Action::kCommand && !compare_trees(store_, then, before).empty())
        return true;
      then = edit_tree(store_, then, compare_trees(store_, before, entry_at(store_, step.after, git_dir)));
    }
    return !compare_trees(store_, then, entry_at(store_, history_.advance().root, git_dir)).empty();
  }

  // Each change leads from what the step left to what it found.
  void plan(std::vector<TreeChange> changes, const Checkpoint& step) {
    for (const TreeChange& change : changes) {
      if (within_repository(change.path.str()) == "objects" && change.before.is_absent() &&
          is_chosen(request_.paths, change.path))
        forget_lost_objects(change.path.parent(), step);
    }
    const std::set<RelPath> sole_copies = step.action == Checkpoint::Action::kCommand && !request_.force
                                              ? sole_copies_.among(changes, step)
                                              : std::set<RelPath>();
    std::vector<TreeChange> ref_moves = refs_.take_from(changes, step.after, step.before);
    const auto stays = [&](const TreeChange& change) {
      return !is_chosen(request_.paths, change.path) || conflicts_.contains(change.path) ||
             conflicts_.contains(git_dir_of(change.path)) || is_history_to_keep(change) || !is_kept(change) ||
             !is_allowed(change, step) || !is_certain(change, step) || is_spared(change.path, sole_copies);
    };
    std::erase_if(ref_moves, stays);
    std::erase_if(changes, stays);
    conflicts_.merge(refs_.merge(ref_moves, request_.force));
    conflicts_.merge(edit_.merge(changes, {.force = request_.force}));
  }

  bool is_spared(const RelPath& path, const std::set<RelPath>& sole_copies) {
    if (!sole_copies.contains(path) || edit_.at(path).is_absent()) return false;
    if (!sole_copies.contains(path.parent()) || !is_chosen(request_.paths, path.parent()))
      report_.spared.insert(path);
    return true;
  }

  // Objects that the step made and then destroyed are in no checkpoint. The reflogs may name them, and so may
  // the trees that an index caches beside its entries.
  void forget_lost_objects(const RelPath& git_dir, const Checkpoint& step) {
    emptied_repositories_.insert(git_dir);
    const RelPath path = (git_dir == RelPath(".git") ? history_.place().own_git_dir : git_dir) / "index";
    TreeEntry index = entry_at(store_, step.before, path);
    if (!index.is_kept() || !index.is_leaf() || !same_content(index, edit_.at(path))) return;
    index.meaning = 0;
    edit_.put(path, index);
  }

  // Commits that were made since may need those objects, and a reflog is how git's own users find their way
  // back.
  bool is_history_to_keep(const TreeChange& change) {
    const std::string_view inside = within_repository(change.path.str());
    const std::string_view top = inside.substr(0, inside.find('/'));
    if ((top != "objects" && top != "logs" && top != "lfs") || inside.starts_with("objects/info/") ||
        removed_repositories_.contains(git_dir_of(change.path)))
      return false;
    // The list of stashes is state, and no mere record.
    if (inside == "logs/refs/stash") return false;
    if (top == "logs" && emptied_repositories_.contains(git_dir_of(change.path)))
      return !same_content(edit_.at(change.path), change.before);
    if (change.after.is_absent()) return true;
    if (top != "logs" || !change.after.is_leaf()) return false;
    const TreeEntry& now = edit_.at(change.path);
    return now.is_leaf() && (now.size >= change.after.size || !same_content(now, change.before));
  }

  bool is_kept(const TreeChange& change) {
    const bool restorable =
        change.after.is_kept() && !(change.before.is_opaque() && change.after.is_absent());
    if (!restorable)
      not_kept_[change.path.str()] = (change.after.is_kept() ? change.before : change.after).omission;
    return restorable;
  }

  // A checkpoint may have caught a protected file in the moment before it was quarantined.
  bool is_allowed(const TreeChange& change, const Checkpoint& step) {
    // What an apply replaced was the user's own.
    if (history_.place().is_copy() || step.action == Checkpoint::Action::kApply) return true;
    if (!protection_)
      protection_.emplace(history_.place().root, std::vector(policy_files_.begin(), policy_files_.end()));
    const auto is_named = [&](const RelPath& path) {
      return path == change.path || (change.path.is_within(path) && protection_->covers(path, false));
    };
    if (!protection_->covers(change.path, true) || std::ranges::any_of(request_.paths, is_named) ||
        (is_harmless(change.path, change.after) &&
         (!change.after.is_absent() || is_harmless(change.path, change.before))))
      return true;
    if (!same_content(edit_.at(change.path), change.after)) left_alone_.insert(change.path);
    return false;
  }

  bool is_harmless(const RelPath& path, const TreeEntry& entry) {
    if (!entry.is_leaf()) return true;
    if (entry.kind != EntryKind::kFile || !entry.is_kept() || !path.str().starts_with(".git/")) return false;
    if (path.str().ends_with(".sample")) return true;
    if (within_repository(path.str()) != "config" || entry.size > kMiB) return false;
    const std::string config = store_.read(entry);
    return harmless_git_config(config) == config;
  }

  // Nobody saw an interrupted command end, so what is there now may be the user's.
  bool is_certain(const TreeChange& change, const Checkpoint& step) {
    if (step.action != Checkpoint::Action::kCommand || step.state == Checkpoint::State::kDone ||
        request_.force || !change.before.is_leaf() || same_content(edit_.at(change.path), change.after))
      return true;
    conflicts_.insert(change.path);
    return false;
  }

  History& history_;
  CheckpointStore& store_;
  const UndoRequest& request_;
  TreeEdit edit_;
  RefMerge refs_{store_, edit_};
  SoleCopies sole_copies_{history_.place()};
  UndoReport report_;
  std::set<std::string> policy_files_;
  std::optional<Protection> protection_;
  std::set<RelPath> removed_repositories_;
  std::set<RelPath> emptied_repositories_;
  std::set<RelPath> conflicts_;
  std::set<RelPath> left_alone_;
  std::map<std::string, Omission> not_kept_;
  std::vector<History::BaselineStep> baseline_steps_;
};

}  // namespace

UndoReport undo(History& history, const UndoRequest& request) {
  return Undoer(history, request).run();
}

}  // namespace ironctl
