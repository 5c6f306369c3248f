#include "cli/resume.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"

namespace ironctl::cli {
namespace {

void check_copy_fits(const SessionRecord& old, SessionRecord& now, const std::string& name) {
  const auto is_new = [&](const std::string& pattern) {
    return std::find(old.deny_paths.begin(), old.deny_paths.end(), pattern) == old.deny_paths.end();
  };
  if (now.workspace != old.workspace || std::any_of(now.deny_paths.begin(), now.deny_paths.end(), is_new)) {
    throw Error(
        fmt::format("the session {0} has a copy of {1}, and can go on only in copy mode there, with no new "
                    "deny path. Choose another name, or `ironctl apply {0}` and `ironctl rm {0}` first",
                    name, old.workspace));
  }
  now.deny_paths = old.deny_paths;
  now.policy_files.insert(now.policy_files.end(), old.policy_files.begin(), old.policy_files.end());
}

}  // namespace

Arguments resumed_arguments(Arguments arguments, const SessionRecord& old, bool has_copy) {
  if (arguments.given.empty()) {
    arguments.given = old.flags;
    if (!old.directory.empty())
      check(::chdir(old.directory.c_str()), "return to the session's directory", old.directory);
    if (old.transient) arguments.given["--image"] = {old.image};
  }
  for (const auto& [flag, values] : old.flags) {
    const bool implied = has_copy && flag.starts_with("--workspace");
    if (!arguments.has(flag) && !implied)
      remark(fmt::format("the flags given replace the session's earlier ones, so it now has no {}", flag));
  }
  for (const std::string& variable : arguments.values("--env")) {
    if (!contains(variable, "=") && !environment_variable(variable.c_str()))
      remark(fmt::format("{} is not set here, and so not in the session either", variable));
  }
  if (has_copy) {
    arguments.given.insert({{"--workspace", {old.workspace}}, {"--workspace-mode", {"copy"}}});
  }
  return arguments;
}

SessionRecord record_for_start(const Policy& policy, const Arguments& arguments, const SessionDir& dir,
                               const std::optional<SessionRecord>& old) {
  SessionRecord record = SessionRecord::for_policy(policy, policy.image);
  if (old && dir.has_copy()) check_copy_fits(*old, record, dir.name());
  record.flags = arguments.given;
  record.directory = current_dir();
  // Values of variables are never written to disk, so a later start takes them from its environment.
  if (arguments.has("--env")) {
    for (std::string& variable : record.flags["--env"]) variable = variable_name(variable);
  }
  return record;
}

}  // namespace ironctl::cli
