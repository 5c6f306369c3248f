#include "cli/edit_output.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"

namespace ironctl::cli {

std::vector<RelPath> paths_in_workspace(const std::vector<std::string>& typed, const std::string& workspace) {
  const HostPath root(workspace);
  std::vector<RelPath> paths;
  for (const std::string& text : typed) {
    const HostPath path(
        absolute_path(text, HostPath(current_dir()).is_within(root) ? current_dir() : workspace));
    if (!path.is_within(root))
      throw Error(fmt::format("{} is outside the workspace {}", quote(text), workspace));
    paths.push_back(path.relative_to(root));
  }
  return paths;
}

std::optional<uint64_t> checkpoint_named(const Arguments& arguments, const std::string& flag) {
  if (!arguments.has(flag)) return std::nullopt;
  return arguments.integer(flag, 0, 1, INT64_MAX);
}

std::string change_line(const ChangedFile& file) {
  return fmt::format("{:<8} {}\n", file.status, printable(file.name));
}

int conclude(const EditReport& report, std::string_view explanation) {
  for (const std::string& note : report.notes) remark(note);
  for (const RelPath& path : report.conflicts)
    remark(fmt::format("conflict: {} {}", path.str(), explanation));
  if (!report.failure.empty()) {
    throw Error(
        fmt::format("{}. Only what is listed above was done, as checkpoint {}. Remove the cause, and run the "
                    "same command again",
                    report.failure, report.checkpoint));
  }
  return report.conflicts.empty() ? 0 : 1;
}

ApplyOutcome apply_session(const SessionDir& dir, ApplyRequest request, void (*show)(std::string_view)) {
  const WorkspaceCopy paths = dir.copy();
  request.policy_files = dir.record().policy_files;
  const Fd editing = lock_for_editing(paths.workspace);
  ApplyReport report;
  {
    PrivateCopy copy(paths, Locations::from_environment());
    report = apply_changes(copy, request);
  }
  for (const TreeChange& change : report.edit.done)
    show(change_line({change.path.str(), std::string(change.status())}));
  for (const std::string& line : report.commit_lines) show(printable(line) + "\n");
  for (const RelPath& path : report.edit.left_alone)
    remark(fmt::format("{} is protected, and was left alone. Name it to apply it", path.str()));
  if (report.skipped > 0) remark(fmt::format("{} files that git ignores were left out", report.skipped));
  if (!report.unapplied_commits.empty()) remark(dir.how_to_fetch(report.unapplied_commits));
  const int code = conclude(
      report.edit, report.refused ? "is not on the host what the copy started from, and cannot be merged"
                                  : "was saved on the host just now, and was left so. Run apply again");
  if (report.refused)
    remark(fmt::format("nothing was applied. Name the other paths, or merge by hand from {}", paths.tree()));
  return {code, code == 0 && report.edit.left_alone.empty() && report.unapplied_commits.empty()};
}

}  // namespace ironctl::cli
