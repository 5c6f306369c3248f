#pragma once

#include "scan/grade.hpp"
#include "scan/rules.hpp"

namespace ironctl::scan {

// What one run of `scan` has to show.
struct Outcome {
  enum class Layout : uint8_t { kOne, kAll, kCompare, kRepository };
  Layout layout = Layout::kOne;
  std::vector<Report> reports;         // one, each workload's, or the two compared
  std::optional<std::string> snippet;  // if a fix was asked for
  size_t workloads = 1;                // how many were graded
};

enum class Style : uint8_t { kPlain, kColour, kMarkdown };
std::string render_text(const Outcome& outcome, Style style);

// Each is a whole document.
std::string render_json(const Outcome& outcome, bool indented);
std::string render_sarif(const Outcome& outcome);
std::string render_badge_json(int score);
std::string render_badge(int score);
// An image in Markdown: the file at `svg_path`, or else a badge that shields.io draws.
std::string render_badge_markdown(int score, const std::optional<std::string>& svg_path);

// The result of --check.
std::string render_violations(std::span<const Violation> violations, size_t workloads, Style style);
std::string render_violations_json(std::span<const Violation> violations, size_t workloads, bool indented);

// An AdmissionReview that allows the request unless there is a `refusal`.
std::string render_admission(std::string_view uid, const std::optional<std::string>& refusal,
                             std::span<const Report> reports);

enum class PolicyEngine : uint8_t { kKyverno, kGatekeeper, kValidatingAdmissionPolicy };
std::string render_policy(PolicyEngine engine, std::span<const Rule* const> rules);

// With all but letters, digits and "/.-_" escaped.
std::string escape_for_uri(std::string_view path);

}  // namespace ironctl::scan
