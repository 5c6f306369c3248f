#pragma once

#include "checkpoint/history.hpp"

namespace ironctl {

struct UndoRequest {
  // The oldest checkpoint to take back, with all after it. By default those of the last command that changed
  // the paths.
  std::optional<uint64_t> to;
  std::vector<RelPath> paths;  // none for all
  bool force = false;
  // Also takes back what was changed between commands.
  bool exact = false;
};

struct UndoReport {
  EditReport edit;
  std::vector<Checkpoint> undone;      // the newest first
  bool resumed = false;                // that one is an interrupted undo, which was finished instead
  std::optional<Checkpoint> previous;  // the one before those
  std::vector<OmittedPath> not_kept;   // changed, and no checkpoint has the content
  std::set<RelPath> spared;            // see SoleCopies
  // The paths whose versions in the quarantine changed, each with the id of the one that is there again, if
  // any.
  std::map<RelPath, std::string> held;
};

// Throws, with nothing changed, if there is nothing of the kind to take back.
UndoReport undo(History& history, const UndoRequest& request);

}  // namespace ironctl
