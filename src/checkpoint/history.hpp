#pragma once

#include "checkpoint/baseline.hpp"
#include "checkpoint/held_versions.hpp"
#include "checkpoint/tree_edit.hpp"

namespace ironctl {

// A file in the store that says that a command is running in a tree. If it is dropped, or its process is
// killed, the next snapshot of that tree gives the command an interrupted checkpoint.
struct RunningCommand {
  std::string token;
  TreeEntry start;  // the snapshot before it
  std::string path;
  Fd lock;
};

// What an undo, an apply or a sync did.
struct EditReport {
  uint64_t checkpoint = 0;  // 0 if nothing changed
  std::vector<TreeChange> done;
  std::set<RelPath> conflicts;
  std::set<RelPath> left_alone;  // protected, and not named
  std::vector<std::string> notes;
  std::string failure;  // what stopped it, if anything did
};

// The checkpoints of one tree. It holds the tree's lock, and first clears up after an edit that was killed.
//
// The store has the tree's last snapshot. Whatever a new one finds changed while any command was running
// becomes a checkpoint of one of them. What changes while none runs is the user's own, and is in none.
class History {
 public:
  // How a baseline is to follow an edit.
  struct BaselineStep {
    std::string directory;
    std::string token;
    std::vector<TreeChange> changes;
  };

  History(CheckpointStore& store, TreePlace place, std::stop_token stop = {});

  [[nodiscard]] CheckpointStore& store() const { return store_; }
  [[nodiscard]] const TreePlace& place() const { return place_; }
  [[nodiscard]] HeldVersions held() const { return {store_, place_}; }
  // Without reviews. The oldest first.
  [[nodiscard]] std::vector<Checkpoint> steps() const;
  // On what was rescued from a killed edit.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

  // A change is the `ending` command's, or else that of a killed one, or else that of the youngest.
  Snapshot advance(const RunningCommand* ending = nullptr);
  // The same, but only if a command is running or was killed.
  void catch_up();
  // `start` is what advance() has just returned.
  RunningCommand begin(const TreeEntry& start, const std::string& command,
                       const std::vector<std::string>& policy_files);

  // Writes the plan, as a checkpoint that is stored first. One that has an id was interrupted, and grows.
  EditReport write(TreeEdit& edit, Checkpoint checkpoint, std::vector<BaselineStep> baseline_steps);

 private:
  [[nodiscard]] std::vector<std::string> running_tokens() const;

  CheckpointStore& store_;
  TreePlace place_;
  std::stop_token stop_;
  CheckpointStore::Lock lock_;
  std::vector<std::string> notes_;
};

// Held by whoever undoes, applies or syncs in a workspace or a copy of it. Throws if it is taken.
Fd lock_for_editing(const std::string& workspace);

// CheckpointStore::sweep(), keeping what running commands need.
bool sweep_store(CheckpointStore& store, const std::stop_token& stop = {});

}  // namespace ironctl
