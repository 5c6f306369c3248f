#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ironctl {

struct Hunks {
  std::string text;
  size_t added = 0;
  size_t removed = 0;
};

// In unified form, with three lines of context. Past 2,000 differing lines, all that lies between the first
// difference and the last counts as replaced, which bounds time and memory.
Hunks diff_lines(std::string_view before, std::string_view after);

// Both sides' edits of `base`. Nothing if they changed one line differently, or added lines at one place.
std::optional<std::string> merge_lines(std::string_view base, std::string_view ours, std::string_view theirs);

}  // namespace ironctl
