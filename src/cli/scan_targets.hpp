#pragma once

#include "cli/command_line.hpp"
#include "scan/sources/sources.hpp"

// From the words of `ironctl scan` to postures.
namespace ironctl::cli {

inline constexpr std::array kEngines{"docker", "podman", "nerdctl"};

// "--helm" for "helm".
std::string flag_of(const scan::Source& source);
// Those whose flag is given.
std::vector<const scan::Source*> sources_in(const Arguments& arguments);
// "auto" or an engine's name. Throws on any other.
std::string chosen_runtime(const Arguments& arguments);
// Whether the one operand is a folder to search. A bare word never is, since a container may have that name.
bool names_repository(const Arguments& arguments);

// One element, or with --compare two. None is empty.
std::vector<scan::Postures> read_targets(const Arguments& arguments);

}  // namespace ironctl::cli
