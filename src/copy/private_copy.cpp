#include "copy/private_copy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "copy/thin_copy.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

// git's own records are no part of the project.
bool is_gits_own(const RelPath& path) {
  const std::string_view inside = within_git_dir(path.str());
  return !inside.empty() && inside != "config" &&
         (!inside.starts_with("hooks/") || inside.ends_with(".sample"));
}

std::string digest_of(const std::vector<TreeChange>& files) {
  std::string listed;
  for (const TreeChange& file : files)
    listed += fmt::format("{}{}{:x} {:x}\n", file.path.str(), '\0', file.after.id.low, file.after.id.high);
  const ObjectId id = cut_into_chunks(0, listed).id;
  return fmt::format("{:016x}{:016x}", id.high, id.low);
}

}  // namespace

std::vector<TreeChange> Review::files() const {
  std::vector<TreeChange> leaves;
  std::ranges::copy_if(changes, std::back_inserter(leaves), [](const TreeChange& change) {
    return change.before.is_leaf() || change.after.is_leaf();
  });
  return leaves;
}

PrivateCopy::PrivateCopy(WorkspaceCopy copy, Locations locations)
    : copy_(std::move(copy)),
      locations_(std::move(locations)),
      store_(locations_.state, copy_.workspace),
      use_(store_, "") {
  history_.emplace(store_, copy_.place());
  finish_thinning(copy_);
  baseline_ = Baseline::load(store_, copy_);
}

Review PrivateCopy::review() {
  const Snapshot snapshot = take_snapshot(store_, copy_.place(), baseline_.root, SnapshotUse::kReview);
  for (const auto& [path, why] : snapshot.failures) {
    if (why == Omission::kTooDeep || why == Omission::kUnreadable)
      throw Error(fmt::format("{} in the copy {}. Remove it in the session", quote(path), describe(why)));
  }
  return compare(snapshot.root);
}

Review PrivateCopy::review_at(uint64_t checkpoint) {
  const std::vector<Checkpoint> all = store_.checkpoints(copy_.tree());
  // The baseline then has the user's work and the checkpoint has not, which would pass for its removal.
  if (std::ranges::any_of(
          all, [&](const Checkpoint& later) { return later.id > checkpoint && !later.moves.empty(); })) {
    throw Error(
        fmt::format("a sync, or the undoing of one, has changed what the copy starts from since checkpoint "
                    "{}, so nothing was "
                    "applied. Run `ironctl diff {}` again, and give --at the checkpoint that it names",
                    checkpoint, HostPath(copy_.directory).name()));
  }
  for (const Checkpoint& known : all) {
    if (known.id == checkpoint &&
        (known.action == Checkpoint::Action::kReview || known.action == Checkpoint::Action::kCommand))
      return compare(known.after);
  }
  throw Error(fmt::format(
      "this session has no checkpoint {} of a review or a command. `ironctl diff` makes a new one",
      checkpoint));
}

Review PrivateCopy::compare(const TreeEntry& root) {
  Review review{root};
  for (TreeChange& change : compare_trees(store_, baseline_.root, root)) {
    if (change.after.is_opaque()) {
      if (change.after.kind != EntryKind::kAbsent && change.after.omission != Omission::kCache)
        review.unknown.push_back(change.path);
    } else if (is_gits_own(change.path)) {
      review.git_changes.push_back(std::move(change));
    } else if (!same_content(change.before, change.after) ||
               change.before.is_program() != change.after.is_program()) {
      review.changes.push_back(std::move(change));
    }
  }
  return review;
}

uint64_t PrivateCopy::keep(const Review& review) {
  const std::vector<Checkpoint> known = store_.checkpoints(copy_.tree());
  if (!known.empty() && known.back().action == Checkpoint::Action::kReview &&
      compare_trees(store_, known.back().after, review.root).empty())
    return known.back().id;
  Checkpoint checkpoint{.action = Checkpoint::Action::kReview,
                        .time = std::time(nullptr),
                        .command = "ironctl diff",
                        .before = baseline_.root,
                        .after = review.root};
  store_.save(copy_.tree(), checkpoint);
  return checkpoint.id;
}

History::BaselineStep PrivateCopy::baseline_step(std::vector<TreeChange> changes) {
  // Not before it must be, as the ironctl that wrote the old file may still be running the session.
  if (!changes.empty() && std::exchange(baseline_.rebuilt, false)) baseline_.save(store_, copy_);
  return {copy_.directory, baseline_.token, std::move(changes)};
}

void PrivateCopy::set_declined(const std::vector<TreeChange>& files) const {
  replace_file(copy_.directory + "/declined", digest_of(files));
}

bool PrivateCopy::is_declined(const std::vector<TreeChange>& files) const {
  return try_read_file(copy_.directory + "/declined") == digest_of(files);
}

bool is_in_cache(const RelPath& path) {
  const auto is_cache = [](const std::string& name) {
    return name == "__pycache__" || name == ".pytest_cache" || name == ".mypy_cache" || name == ".ruff_cache";
  };
  return path.str().ends_with(".pyc") || std::ranges::any_of(path.parent().names(), is_cache);
}

void forget_copy(const WorkspaceCopy& copy, const std::string& state) {
  try {
    if (!exists(CheckpointStore::directory_for(state, copy.workspace))) return;
    CheckpointStore store(state, copy.workspace);
    for (const std::string& path : {copy.tree(), copy.baseline(), copy.directory}) store.forget(path);
    if (store.needs_sweep()) sweep_store(store);
  } catch (const Error& error) {
    log(LogLevel::kInfo, "the checkpoints of " + copy.directory + " stay for now", error);
  }
}

}  // namespace ironctl
