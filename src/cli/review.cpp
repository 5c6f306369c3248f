// The commands for a session's changes: diff, apply and sync.

#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/edit_output.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "copy/apply.hpp"
#include "copy/commits.hpp"
#include "copy/patch.hpp"
#include "copy/sync.hpp"
#include "state/session_dir.hpp"
#include "workspace/host_view.hpp"

namespace ironctl::cli {
namespace {

SessionDir session_named(const Arguments& arguments) {
  return SessionDir::existing(Locations::from_environment().state, arguments.values("NAME").at(0));
}

int run_diff(const Arguments& arguments) {
  const SessionDir dir = session_named(arguments);
  PrivateCopy copy(dir.copy(), Locations::from_environment());
  const Review review = copy.review();
  const std::vector<TreeChange> files = review.files();
  const std::vector<std::string> commits = find_unapplied_commits(copy, review);
  const uint64_t checkpoint = files.empty() && commits.empty() ? 0 : copy.keep(review);
  // The reader may take their time.
  copy.release();
  Json list = Json::array();
  for (const TreeChange& change : files) {
    const FilePatch patch = make_patch(copy, change);
    if (arguments.has("--json")) {
      list.push_back({{"name", change.path.str()},
                      {"status", change.status()},
                      {"added", patch.added},
                      {"removed", patch.removed},
                      {"binary", patch.binary}});
    } else if (arguments.has("--stat")) {
      print(summary_line(change, patch));
    } else {
      // On a terminal, escape sequences could hide lines from the reviewer.
      print(::isatty(STDOUT_FILENO) != 0 ? printable(patch.text, "\n\t") : patch.text);
      if (!patch.remark.empty()) remark(fmt::format("{}: {}", change.path.str(), patch.remark));
    }
  }
  if (arguments.has("--json")) print_json(list);
  if (!commits.empty()) remark(dir.how_to_fetch(commits));
  if (checkpoint != 0)
    remark(fmt::format("this is checkpoint {0}. `ironctl apply {1} --at {0}` applies exactly this",
                       checkpoint, dir.name()));
  return 0;
}

int run_apply(const Arguments& arguments) {
  const SessionDir dir = session_named(arguments);
  const WorkspaceCopy paths = dir.copy();
  ApplyRequest request{.paths = paths_in_workspace(arguments.values("PATH"), paths.workspace),
                       .at = checkpoint_named(arguments, "--at"),
                       .commits = arguments.has("--commits"),
                       .skip_ignored = arguments.has("--skip-ignored")};
  if (request.commits && !request.paths.empty())
    throw Error("commits come whole, so --commits takes no paths. Leave out one or the other");
  if (request.paths.empty() && dir.may_be_damaged()) {
    throw Error(
        "the machine went down before this copy was written to disk, so files may look emptied. Check "
        "`ironctl diff`, and name the paths to apply");
  }
  return apply_session(dir, std::move(request), print).exit_code;
}

int run_sync(const Arguments& arguments) {
  const SessionDir dir = session_named(arguments);
  const Locations locations = Locations::from_environment();
  const WorkspaceCopy paths = dir.copy();
  const Fd editing = lock_for_editing(paths.workspace);
  SyncReport report;
  {
    PrivateCopy copy(paths, locations);
    report = sync_copy(copy, HostView::hidden_under({.workspace = HostPath(paths.workspace),
                                                     .deny_paths = dir.record().deny_paths},
                                                    locations));
  }
  for (const ChangedFile& file : summarize(report.edit.done)) print(change_line(file));
  for (const std::string& line : report.commit_lines) print(printable(line) + "\n");
  return conclude(
      report.edit,
      "has changed on both sides, and stays as the copy has it. Make the two alike, on either side");
}

}  // namespace

Subcommand diff_command() {
  return {"diff",
          "Print a session's changes as a patch",
          {{"NAME", "", "The session", false, true},
           {"--stat", "", "Print a line for each file"},
           {"--json", "", "Print that as JSON"}},
          run_diff};
}

Subcommand apply_command() {
  return {"apply",
          "Bring a session's changes into the workspace",
          {{"NAME", "", "The session", false, true},
           {"PATH", "", "Only these files and directories", true},
           {"--commits", "", "Bring its commits and branches too"},
           {"--skip-ignored", "", "Leave out what git ignores"},
           {"--at", "ID", "As they were at this checkpoint, which diff names"}},
          run_apply};
}

Subcommand sync_command() {
  return {"sync",
          "Bring the workspace's newer edits and commits into a session's copy",
          {{"NAME", "", "The session", false, true}},
          run_sync};
}

}  // namespace ironctl::cli
