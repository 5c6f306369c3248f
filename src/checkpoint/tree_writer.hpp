#pragma once

#include "checkpoint/tree_changes.hpp"

namespace ironctl {

// The one gate through which undo, apply and sync write to a tree. A file is swapped with its successor at
// one stroke, and what comes out is then checked, so a save that came in between is put back and never lost.
// Directories that are closed to their owner are opened for as long as this lives.
class TreeWriter {
 public:
  struct Outcome {
    std::vector<TreeChange> done;  // sorted by path
    std::set<RelPath> raced;       // changed by somebody else since they were read, and left so
    std::vector<std::string> notes;
    std::string failure;  // what stopped it, if anything did
  };

  // Content that the store lacks is read from the same path of `source`, and checked against its id.
  TreeWriter(CheckpointStore& store, const TreePlace& place, const TreePlace* source = nullptr)
      : store_(store), place_(place), source_(source) {}
  TreeWriter(const TreeWriter&) = delete;
  TreeWriter& operator=(const TreeWriter&) = delete;
  ~TreeWriter();

  // What is there now. A file's content goes into the store.
  TreeEntry read(const RelPath& path);
  // With whether each is a directory.
  std::vector<std::pair<std::string, bool>> list(const RelPath& directory);

  // `changes` are sorted, and each `before` is what read() gave. Temporary files have `token` in their names.
  Outcome write(const std::vector<TreeChange>& changes, const std::string& token);
  // Removes those that a killed write() has left. Returns a note for each that held somebody's own work.
  std::vector<std::string> clear_up(const std::vector<TreeChange>& changes, const std::string& token);

 private:
  // -1 if it is missing. Valid until the next call.
  int enter(const RelPath& directory, bool to_write);
  void restore_modes();
  [[nodiscard]] std::string draft_name() const { return ".ironctl-" + token_; }
  [[nodiscard]] std::string aside_name(const RelPath& path) const;
  bool holds(int directory, const std::string& name, const TreeEntry& expected);
  void give_away(int directory, const std::string& name, const std::optional<FileStatus>& like) const;

  // Each returns false if somebody else has been quicker.
  bool remove(const TreeChange& change);
  bool make_directory(const TreeChange& change);
  bool put_leaf(const TreeChange& change);
  bool release_old(const TreeChange& change, bool may_wait);
  void write_draft(int directory, const TreeChange& change);
  void rescue(int directory, const RelPath& path);

  CheckpointStore& store_;
  const TreePlace& place_;
  const TreePlace* source_;
  std::string token_;
  FileStatus owner_{};
  std::vector<std::pair<RelPath, Fd>> entered_;  // from the root down
  std::map<RelPath, mode_t> final_modes_;        // of directories
  std::vector<TreeChange> still_open_;           // swapped out, but somebody may yet write to them
  std::vector<std::string> notes_;
};

}  // namespace ironctl
