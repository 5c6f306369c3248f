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

void print_change(const ChangedFile& file) {
  print(fmt::format("{:<8} {}\n", file.status, printable(file.name)));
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

}  // namespace ironctl::cli
