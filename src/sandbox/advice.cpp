#include "sandbox/advice.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/text.hpp"
#include "policy/resolve.hpp"
#include "policy/search_path.hpp"
#include "sandbox/environment.hpp"

namespace ironctl {
namespace {

std::optional<std::string> advice_on_program(const SandboxPlan& plan, const Caller& caller,
                                             const std::string& name) {
  for (const std::string& directory : split(caller.get("PATH"), ':')) {
    const std::string path = absolute_path(name, directory.starts_with('/') ? directory : "/");
    if (::access(path.c_str(), X_OK) < 0 || is_directory(path) || is_within_reach(plan.policy, path))
      continue;
    if (plan.image.name != kHostImage) {
      if (plan.policy.image == kHostImage) return std::nullopt;
      return fmt::format("the host has {}, and this image does not. For the host's tools, add --image host",
                         name);
    }
    const bool has_name = is_in_sight(plan, path);
    const std::string real = real_path(path);
    if (has_name && is_in_sight(plan, real)) return std::nullopt;
    return fmt::format("the host has {} at {}, which this sandbox is not shown. Add {}--mount {}", name,
                       printable(has_name ? real : path),
                       plan.policy.toolchains ? "" : "--toolchains true, or ",
                       printable(has_name ? real : path));
  }
  return std::nullopt;
}

bool mentions(std::string_view text, std::string_view words) {
  return std::ranges::any_of(split(words, ' '),
                             [&](const std::string& word) { return contains(text, word); });
}

// uv and Poetry delete an environment whose interpreter is gone.
std::optional<std::string> advice_on_venv(const SandboxPlan& plan, const std::string& venv) {
  const std::string link = venv + "/bin/python";
  if (::access(link.c_str(), X_OK) < 0) return std::nullopt;
  const HostPath python(real_path_so_far(link));
  if (is_in_sight(plan, python) || !python.name().starts_with("python") || python.parent().name() != "bin")
    return std::nullopt;
  return fmt::format(
      "the interpreter of {} is {}, which this sandbox is not shown, so another may run or a tool may "
      "rebuild it. If that is your Python, put its directory on PATH or --mount its installation",
      printable(venv), printable(python.str()));
}

// Any other word after "git" may be an alias that commits.
bool may_commit_or_push(const std::string& text) {
  constexpr std::string_view kHarmless =
      " add blame branch checkout config diff grep init log ls-files rev-parse show status switch ";
  const std::vector<std::string> words = split(text, ' ');
  return std::ranges::adjacent_find(words, [&](const std::string& word, const std::string& next) {
           const std::string verb = next.substr(0, next.find_first_of(";|&)\n'\""));
           return word.ends_with("git") && !contains(kHarmless, " " + verb + " ");
         }) != words.end();
}

}  // namespace

std::string missing_program(std::string_view line) {
  line = trim(line);
  std::string_view name;
  for (const std::string_view end : {": not found", ": command not found"}) {
    if (line.ends_with(end)) name = line.substr(0, line.size() - end.size());
  }
  constexpr std::string_view kNoFile = ": No such file or directory";
  if (line.ends_with(kNoFile) && (mentions(line, "env: make:") || line.starts_with("ironctl: cannot run ")))
    name = line.substr(0, line.size() - kNoFile.size());
  std::string bare(name.substr(name.rfind(' ') + 1));
  // env puts it in quotes, of whichever kind the locale has.
  std::erase_if(bare, [](unsigned char byte) { return byte == '\'' || byte >= 0x7f || byte < ' '; });
  return contains(bare, "/") ? "" : bare;
}

std::optional<std::string> advice_on_complaint(const SandboxPlan& plan, const Caller& caller,
                                               std::string_view line) {
  const Policy& policy = plan.policy;
  if (contains(line, "not a git repository (or any") && !policy.workspace.empty()) {
    const HostPath top = project_around(policy.workspace);
    if (top == policy.workspace || is_in_sight(plan, top.str() + "/.git")) return std::nullopt;
    return fmt::format(
        "git's repository is {0}, above the workspace. Add --workspace {0}: commands still start here",
        printable(top.str()));
  }
  if (!policy.follows_caller()) return std::nullopt;
  if (plan.root_read_only && missing_program(line) == "sudo")
    return "this sandbox has no sudo. Add --writable-root";
  if (contains(line, "PTRACE_") && contains(line, "not permitted") && policy.ptrace == Ptrace::kDebug)
    return "tracing system calls takes --ptrace trace, which in turn keeps gdb from setting registers";
  const std::string name = missing_program(line);
  return name.empty() ? std::nullopt : advice_on_program(plan, caller, name);
}

std::vector<std::string> advice_on_command(const SandboxPlan& plan, const Command& command,
                                           const std::vector<std::string>& lost_git_settings) {
  const Policy& policy = plan.policy;
  const std::string text = command.argv.empty() ? command.script : join(command.argv, " ");
  const bool is_agent = !policy.home.empty();
  std::vector<std::string> notes;
  if (!lost_git_settings.empty() && (is_agent || may_commit_or_push(text)))
    notes.push_back("these settings of your git do not hold here: " +
                    printable(join(lost_git_settings, "; ")));
  if (!policy.follows_caller() || plan.image.name != kHostImage) return notes;
  const Caller caller = caller_for(plan, command.caller);
  if (is_agent || mentions(text, "python pip pytest uv poetry venv")) {
    std::set<std::string> venvs{caller.get("VIRTUAL_ENV")};
    if (!policy.workspace.empty())
      venvs.insert({policy.workspace.str() + "/.venv", policy.workspace.str() + "/venv"});
    for (const std::string& venv : venvs) {
      if (auto note = venv.empty() ? std::nullopt : advice_on_venv(plan, venv))
        notes.push_back(std::move(*note));
    }
  }
  const std::vector<std::string> at_boot = split(policy.caller.get("PATH"), ':');
  for (const std::string& directory : split(caller.get("PATH"), ':')) {
    if (!policy.toolchains || !directory.starts_with('/') || !name_in_sight(plan, directory).empty())
      continue;
    // Only if the command names one of its programs, as it would silently get another.
    const auto is_there = [&](const std::string& word) {
      return !contains(word, "/") && !word.starts_with('.') &&
             ::access(absolute_path(word, directory).c_str(), X_OK) == 0;
    };
    if (std::ranges::none_of(split(text.substr(0, 4096), ' '), is_there)) continue;
    notes.push_back(printable(directory) + " is on your PATH, but " +
                    (std::ranges::count(at_boot, directory) > 0
                         ? "this sandbox is not shown it. If it holds no secret, add it with --mount"
                         : "was not when this sandbox started. `ironctl stop` it, and the next has it"));
  }
  return notes;
}

}  // namespace ironctl
