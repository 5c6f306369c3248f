#include "checkpoint/history.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "checkpoint/refs.hpp"
#include "wire/codec.hpp"

namespace ironctl {
namespace {

constexpr size_t kMaxCommandKept = 4096;

// The content of a RunningCommand's file.
struct Marker {
  std::string tree;
  std::string command;
  std::vector<std::string> policy_files;
  TreeEntry start;
  int64_t time = 0;

  void visit(auto& field) { field(tree, command, policy_files, start, time); }
};

std::string markers_of(const CheckpointStore& store) {
  return store.directory() + "/running/";
}

std::string token_prefix(const std::string& tree) {
  return fmt::format("{:016x}-", XXH3_64bits(tree.data(), tree.size()));
}

bool has_owner(const std::string& marker) {
  return !lock_file(open_at(AT_FDCWD, marker, O_RDONLY), LOCK_SH | LOCK_NB);
}

Marker read_marker(const std::string& path) {
  try {
    return wire::decode<Marker>(read_file(path));
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a power cut has emptied " + path, error);
    return {.command = "(unknown)"};
  }
}

std::vector<BaselineMove> as_moves(CheckpointStore& store, const std::vector<History::BaselineStep>& steps) {
  std::vector<BaselineMove> moves;
  for (const auto& [directory, token, changes] : steps) {
    if (!changes.empty())
      moves.push_back(
          {directory, token, edit_tree(store, {}, reversed(changes)), edit_tree(store, {}, changes)});
  }
  return moves;
}

}  // namespace

History::History(CheckpointStore& store, TreePlace place, std::stop_token stop)
    : store_(store), place_(std::move(place)), stop_(std::move(stop)), lock_(store, place_.root, stop_) {
  for (Checkpoint& killed : store_.checkpoints(place_.root, Checkpoint::State::kWriting)) {
    for (std::string& note : TreeWriter(store_, place_)
                                 .clear_up(compare_trees(store_, killed.before, killed.after), killed.token))
      notes_.push_back(std::move(note));
    killed.state = Checkpoint::State::kInterrupted;
    store_.save(place_.root, killed);
  }
}

std::vector<Checkpoint> History::steps() const {
  std::vector<Checkpoint> all = store_.checkpoints(place_.root);
  std::erase_if(
      all, [](const Checkpoint& checkpoint) { return checkpoint.action == Checkpoint::Action::kReview; });
  return all;
}

std::vector<std::string> History::running_tokens() const {
  std::vector<std::string> tokens = list_dir_if_exists(markers_of(store_));
  std::erase_if(tokens,
                [&](const std::string& token) { return !token.starts_with(token_prefix(place_.root)); });
  return tokens;
}

Snapshot History::advance(const RunningCommand* ending) {
  const std::optional<TreeEntry> last = store_.root(place_.root);
  Snapshot snapshot = take_snapshot(store_, place_, last.value_or(TreeEntry()), SnapshotUse::kUndo, stop_);
  const std::vector<std::string> tokens = running_tokens();
  std::vector<std::string> over;
  std::ranges::copy_if(tokens, std::back_inserter(over),
                       [&](const std::string& token) { return !has_owner(markers_of(store_) + token); });
  const TreeEntry last_held = held().last();
  const TreeEntry now_held = held().now();
  if (last && !tokens.empty() &&
      (!compare_trees(store_, last_held, now_held).empty() ||
       !compare_trees(store_, *last, snapshot.root).empty())) {
    const std::string& token = ending != nullptr ? ending->token : over.empty() ? tokens.back() : over.back();
    Marker marker = read_marker(markers_of(store_) + token);
    Checkpoint checkpoint{.state = ending == nullptr && !over.empty() ? Checkpoint::State::kInterrupted
                                                                      : Checkpoint::State::kDone,
                          .time = std::time(nullptr),
                          .command = std::move(marker.command),
                          .token = token,
                          .before = *last,
                          .after = snapshot.root,
                          .policy_files = std::move(marker.policy_files),
                          .held_before = last_held,
                          .held_after = now_held,
                          .started = marker.time};
    store_.save(place_.root, checkpoint, &snapshot.root);
  } else if (last != snapshot.root) {
    store_.set_root(place_.root, snapshot.root);
  }
  held().remember(now_held);
  if (ending != nullptr) over.push_back(ending->token);
  for (const std::string& token : over) ::unlink((markers_of(store_) + token).c_str());
  return snapshot;
}

void History::catch_up() {
  if (!running_tokens().empty()) advance();
}

RunningCommand History::begin(const TreeEntry& start, const std::string& command,
                              const std::vector<std::string>& policy_files) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  RunningCommand running{
      fmt::format("{}{:020}", token_prefix(place_.root), std::chrono::nanoseconds(now).count()), start};
  make_dirs(markers_of(store_));
  running.path = markers_of(store_) + running.token;
  running.lock = open_at(AT_FDCWD, running.path, O_WRONLY | O_CREAT | O_EXCL);
  lock_file(running.lock, LOCK_EX);
  write_all(running.lock.get(),
            wire::encode(Marker{place_.root, command.substr(0, kMaxCommandKept), policy_files, start,
                                std::time(nullptr)}),
            markers_of(store_));
  return running;
}

EditReport History::write(TreeEdit& edit, Checkpoint checkpoint, std::vector<BaselineStep> baseline_steps) {
  const Checkpoint begun = checkpoint;
  const std::vector<TreeChange> plan = edit.changes();
  const std::vector<TreeChange> held_plan =
      compare_trees(store_, checkpoint.held_before, checkpoint.held_after);
  // It says what a ref is whose loose file is missing.
  for (const TreeChange& change : plan) {
    if (const RelPath git_dir = repository_of_ref_file(change.path); !git_dir.empty())
      edit.add_context(git_dir / "packed-refs");
  }
  // With the parents on both sides, or they would seem to come and go with their files.
  std::vector<TreeChange> recorded = edit.changes(checkpoint.id == 0);
  const auto record = [&](Checkpoint::State state) {
    checkpoint.state = state;
    checkpoint.before = edit_tree(store_, begun.before, reversed(recorded));
    checkpoint.after = edit_tree(store_, begun.after, recorded);
    checkpoint.moves = as_moves(store_, baseline_steps);
    store_.save(place_.root, checkpoint);
  };
  const auto moves_nothing = [](const BaselineStep& step) { return step.changes.empty(); };
  const bool moves_baseline = !std::ranges::all_of(baseline_steps, moves_nothing);
  if (checkpoint.id == 0 && plan.empty() && held_plan.empty() && !moves_baseline) return {.notes = notes_};
  // They are against the old baseline, and could outlast the checkpoint that says so.
  if (moves_baseline && place_.is_copy()) {
    for (const Checkpoint& known : store_.checkpoints(place_.root)) {
      if (known.action == Checkpoint::Action::kReview) store_.remove(known);
    }
  }
  checkpoint.time = std::time(nullptr);
  checkpoint.token = random_hex(4);
  record(Checkpoint::State::kWriting);
  store_.make_durable();

  TreeWriter::Outcome outcome = edit.writer().write(plan, checkpoint.token);
  EditReport report{checkpoint.id, std::move(outcome.done), std::move(outcome.raced), {},
                    notes_,        outcome.failure};
  report.notes.insert(report.notes.end(), outcome.notes.begin(), outcome.notes.end());
  try {
    const auto has_raced = [&](const TreeChange& change) { return report.conflicts.contains(change.path); };
    // What follows in a running command's next checkpoint is then that command's alone.
    if (const auto last = store_.root(place_.root); last && !running_tokens().empty())
      store_.set_root(place_.root, edit_tree(store_, *last, report.done));
    std::erase_if(recorded, has_raced);
    for (BaselineStep& step : baseline_steps) std::erase_if(step.changes, has_raced);
    if (report.failure.empty()) {
      held().write(held_plan);
      held().remember(edit_tree(store_, held().last(), held_plan));
      // Before the baseline says so, since the copy may be removed next.
      if (!plan.empty() && !baseline_steps.empty())
        check(::syncfs(open_dir(place_.root).get()), "write the files to disk");
      for (const BaselineMove& move : as_moves(store_, baseline_steps)) move_baseline(store_, move);
    }
    record(report.failure.empty() ? Checkpoint::State::kDone : Checkpoint::State::kInterrupted);
  } catch (const Error& error) {
    if (report.failure.empty()) report.failure = error.what();
  }
  return report;
}

Fd lock_for_editing(const std::string& workspace) {
  Fd directory = open_dir(workspace);
  if (!lock_file(directory, LOCK_EX | LOCK_NB))
    throw Error("another apply, sync or undo is at work on this workspace. Try again when it has ended");
  return directory;
}

bool sweep_store(CheckpointStore& store, const std::stop_token& stop) {
  const auto starts_of_commands = [&] {
    std::vector<TreeEntry> roots;
    for (const std::string& token : list_dir_if_exists(markers_of(store))) {
      const std::string path = markers_of(store) + token;
      const Marker marker = read_marker(path);
      if (has_owner(path)) {
        roots.push_back(marker.start);
      } else if (!exists(marker.tree)) {
        ::unlink(path.c_str());
      }
    }
    return roots;
  };
  return store.sweep(starts_of_commands, stop);
}

}  // namespace ironctl
