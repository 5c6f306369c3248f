#pragma once

#include "cli/command_line.hpp"

namespace ironctl::cli {

// Answers `ironctl --complete WORD...`, which the scripts in packaging/completions call. The last word is the
// one under the cursor. It prints a line "CANDIDATE\tHELP" for each word that fits there, whatever has been
// typed of it, or the one line ":files" or ":directories". Nothing if the words are no such request.
std::optional<int> answer_completion(std::span<const Subcommand> subcommands, std::vector<std::string> words);

}  // namespace ironctl::cli
