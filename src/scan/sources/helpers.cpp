#include "scan/sources/helpers.hpp"

#include <fmt/core.h>

#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "scan/input/documents.hpp"
#include "scan/readings.hpp"

namespace ironctl::scan {
namespace {

std::string whole_output(const Helper& helper, ProgramOutput output) {
  // run_program() stops reading past this.
  constexpr size_t kMaxHelperOutput = 16 * kMiB;
  constexpr size_t kShownError = 1000;
  if (output.out.size() > kMaxHelperOutput)
    throw Error(
        fmt::format("{} printed more than the limit of {}", helper.name, describe_size(kMaxHelperOutput)));
  if (output.exit_code == 0) return std::move(output.out);
  const std::string said = join(split(trim(output.err), '\n'), " ");
  throw Error(fmt::format("{} ended with code {}: {}", helper.name, output.exit_code,
                          printable(said.substr(said.size() - std::min(said.size(), kShownError)))));
}

}  // namespace

Helper find_helper(const Request& request, const std::vector<std::string>& names, std::string_view instead) {
  for (const std::string& name : names) {
    const auto given = request.programs.find(name);
    if (given == request.programs.end()) continue;
    if (const auto program = find_program(given->second)) return {name, *program};
    throw Error(fmt::format("cannot find {}, which was given as {}. Correct --{}-bin", quote(given->second),
                            name, name));
  }
  for (const std::string& name : names) {
    if (const auto program = find_program(name)) return {name, *program};
  }
  throw Error(fmt::format("there is no {} on PATH. Install it, give its path in --{}-bin, or {}",
                          join(names, " or "), names[0], instead));
}

std::string run_helper(const Helper& helper, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), helper.program);
  return whole_output(helper, run_program({.argv = std::move(arguments), .timeout = kHelperTimeout}));
}

std::string run_helper_confined(const Helper& helper, const ConfinedRun& run, const Request& request,
                                std::string_view instead) {
  try {
    if (!request.run_confined) throw Error("there is no sandbox");
    return whole_output(helper, request.run_confined(run));
  } catch (const Error& error) {
    throw Error(
        fmt::format("{}. It runs the project's code, so it ran in a sandbox with no network. If you trust "
                    "the project, {}",
                    error.what(), instead));
  }
}

std::string as_argument(const std::string& path) {
  if (!exists(path)) throw os_error(ENOENT, "open", path);
  return path.starts_with('/') || path.starts_with("./") ? path : "./" + path;
}

void read_generated(DocumentReader read, std::string_view output, const std::string& file, Workloads& found) {
  const size_t first = found.size();
  read_documents(output, "the output for " + file, [&](const NodePtr& document) { read(*document, found); });
  const Place place = whole_file(file);
  for (Posture& posture : found.since(first)) relocate(posture, place);
}

}  // namespace ironctl::scan
