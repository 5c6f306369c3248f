// The commands for a session's changes: diff and apply.

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "state/session_dir.hpp"
#include "workspace/copy/apply.hpp"
#include "workspace/copy/patch.hpp"

namespace ironctl::cli {
namespace {

SessionDir session_named(const Arguments& arguments) {
  return SessionDir::existing(Locations::from_environment().state, arguments.values("NAME").at(0));
}

int run_diff(const Arguments& arguments) {
  const SessionDir dir = session_named(arguments);
  const WorkspaceCopy copy = dir.copy();
  Json list = Json::array();
  for (const Change& change : dir.changes()) {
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
  return 0;
}

// From the current directory if that is in the workspace, and else from its root.
RelPath path_in_workspace(const std::string& typed, const std::string& workspace) {
  const HostPath root(workspace);
  const HostPath path(
      absolute_path(typed, HostPath(current_dir()).is_within(root) ? current_dir() : workspace));
  if (!path.is_within(root))
    throw Error(fmt::format("{} is outside the workspace {}", quote(typed), workspace));
  return path.relative_to(root);
}

int run_apply(const Arguments& arguments) {
  const SessionDir dir = session_named(arguments);
  const WorkspaceCopy copy = dir.copy();
  std::vector<RelPath> named;
  for (const std::string& path : arguments.values("PATH"))
    named.push_back(path_in_workspace(path, copy.workspace));
  if (named.empty() && dir.may_be_damaged()) {
    throw Error(
        "the machine went down before this copy was written to disk, so files may look emptied. Check "
        "`ironctl diff`, and name the paths to apply");
  }
  const Fd workspace = open_dir(copy.workspace);
  if (!lock_file(workspace, LOCK_EX | LOCK_NB))
    throw Error("another apply is at work on this workspace. Try again when it has ended");
  const Applied outcome = apply_changes(copy, named, dir.record().policy_files);
  for (const Change& change : outcome.applied)
    print(fmt::format("{:<8} {}\n", change.status(), printable(change.path.str())));
  for (const RelPath& path : outcome.left_alone)
    remark(fmt::format("{} is protected, and was left alone. Name it to apply it", path.str()));
  for (const RelPath& path : outcome.conflicts)
    remark(fmt::format("conflict: {} is not on the host what the copy started from", path.str()));
  if (outcome.conflicts.empty()) return 0;
  remark(fmt::format("nothing was applied. Name the other paths, or merge by hand from {}", copy.tree));
  return 1;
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
          {{"NAME", "", "The session", false, true}, {"PATH", "", "Only these files and directories", true}},
          run_apply};
}

}  // namespace ironctl::cli
