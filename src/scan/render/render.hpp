#pragma once

#include "scan/grade.hpp"

namespace ironctl::scan {

// What one run of `scan` has to show.
struct Outcome {
  enum class Layout : uint8_t { kOne, kAll, kCompare };
  Layout layout = Layout::kOne;
  std::vector<Report> reports;         // one, each workload's, or the two compared
  std::optional<std::string> snippet;  // if a fix was asked for
};

enum class Style : uint8_t { kPlain, kColour, kMarkdown };
std::string render_text(const Outcome& outcome, Style style);

// Each is a whole document.
std::string render_json(const Outcome& outcome, bool indented);
std::string render_sarif(const Outcome& outcome);
std::string render_badge_json(int score);
std::string render_badge(int score);

}  // namespace ironctl::scan
