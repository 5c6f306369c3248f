#pragma once

#include "checkpoint/history.hpp"

namespace ironctl {

struct UndoRequest {
  // The oldest checkpoint to take back, with all after it. By default only the last that changed the paths.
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
};

// Throws, with nothing changed, if there is nothing of the kind to take back.
UndoReport undo(History& history, const UndoRequest& request);

}  // namespace ironctl
