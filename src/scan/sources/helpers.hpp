#pragma once

#include <array>

#include "scan/sources/sources.hpp"

// The programs that turn a project's files into documents.
namespace ironctl::scan {

inline constexpr std::array kHelperNames{"helm",  "kustomize", "kubectl", "terraform", "tofu",
                                         "nomad", "bicep",     "az",      "cdk"};
constexpr std::chrono::seconds kHelperTimeout{300};

struct Helper {
  std::string name;
  std::string program;
};

// The first of `names` whose place was given, or else the first on PATH. If there is none, the error ends
// with `instead`: how to do without.
Helper find_helper(const Request& request, const std::vector<std::string>& names, std::string_view instead);

// Each gives the whole of its stdout, or throws with its stderr.
std::string run_helper(const Helper& helper, std::vector<std::string> arguments);
std::string run_helper_confined(const Helper& helper, const ConfinedRun& run, const Request& request,
                                std::string_view instead);

// A path that no program takes for an option, an address or a name in a registry.
std::string as_argument(const std::string& path);

// Reads what a helper made of `file`, and places the findings there, with no line.
void read_generated(DocumentReader read, std::string_view output, const std::string& file, Workloads& found);

}  // namespace ironctl::scan
