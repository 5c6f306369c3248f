#pragma once

#include "checkpoint/history.hpp"
#include "cli/command_line.hpp"
#include "copy/apply.hpp"
#include "state/session_dir.hpp"

// What apply, sync and undo have in common on the command line.
namespace ironctl::cli {

// From the current directory if that is in the workspace, and else from its root.
std::vector<RelPath> paths_in_workspace(const std::vector<std::string>& typed, const std::string& workspace);
std::optional<uint64_t> checkpoint_named(const Arguments& arguments, const std::string& flag);

std::string change_line(const ChangedFile& file);
// Prints the notes, and each conflict followed by `explanation`. Returns the exit code, or throws the
// failure.
int conclude(const EditReport& report, std::string_view explanation);

struct ApplyOutcome {
  int exit_code = 0;
  bool is_whole = false;  // the copy has nothing left but what was to be skipped
};
// Applies, and gives `show` a line for each thing that was done.
ApplyOutcome apply_session(const SessionDir& dir, ApplyRequest request, void (*show)(std::string_view));

}  // namespace ironctl::cli
