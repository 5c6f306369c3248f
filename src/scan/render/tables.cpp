#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "scan/readings.hpp"
#include "scan/remedy.hpp"
#include "scan/render/render.hpp"

namespace ironctl::scan {
namespace {

struct Cell {
  std::string text;
  std::optional<Verdict> tone;
};
using Row = std::vector<Cell>;

// A longer cell pushes its own row out, and not the whole column.
constexpr size_t kWidestColumn = 72;

size_t width_of(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

// All text passes through here, so none of the input can become markup or a control sequence.
class Page {
 public:
  explicit Page(Style style) : style_(style) {}

  void heading(const Cell& cell) { text_ += (markdown() ? "### " : "") + show(cell) + "\n\n"; }
  void line(const Cell& cell) { text_ += show(cell) + "\n"; }
  void paragraph(const Cell& cell) { text_ += "\n" + show(cell) + "\n"; }

  void list(const std::string& title, const std::vector<std::string>& items) {
    if (items.empty()) return;
    paragraph({title});
    if (markdown()) text_ += "\n";
    for (const std::string& item : items) text_ += (markdown() ? "- " : "  - ") + show({item}) + "\n";
  }

  void code(const std::string& snippet) {
    text_ += "\n";
    // Indented in Markdown, as no text can end such a block early.
    for (const std::string& line : split(snippet, '\n'))
      text_ += (markdown() ? "    " : "") + printable(line) + "\n";
  }

  // The first row is the header.
  void table(const std::vector<Row>& rows) {
    std::vector<size_t> widths(rows[0].size());
    for (const Row& row : rows) {
      for (size_t i = 0; i < row.size(); ++i)
        widths[i] = std::max(widths[i], std::min(width_of(printable(row[i].text)), kWidestColumn));
    }
    for (const Row& row : rows) {
      for (size_t i = 0; i < row.size(); ++i) {
        text_ += markdown() ? "| " + show(row[i]) + " " : show(row[i]);
        if (!markdown() && i + 1 < row.size())
          text_.append(widths[i] + 2 - std::min(widths[i], width_of(printable(row[i].text))), ' ');
      }
      text_ += markdown() ? "|\n" : "\n";
      if (!markdown() || &row != rows.data()) continue;
      for (size_t i = 0; i < row.size(); ++i) text_ += "|---";
      text_ += "|\n";
    }
  }

  std::string take() { return std::move(text_); }

 private:
  [[nodiscard]] bool markdown() const { return style_ == Style::kMarkdown; }

  [[nodiscard]] std::string show(const Cell& cell) const {
    std::string text = printable(cell.text);
    if (style_ == Style::kColour && cell.tone)
      return fmt::format("\x1b[{}m{}\x1b[0m",
                         std::array{32, 33, 31, 31, 39}.at(static_cast<size_t>(*cell.tone)), text);
    if (!markdown()) return text;
    std::string escaped;
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      // Bare addresses would become links.
      const bool link = text.compare(i, 3, "://") == 0 || (i >= 3 && text.compare(i - 3, 4, "www.") == 0);
      if (link || contains("\\`*_[]|~#$@", {&c, 1})) escaped += '\\';
      escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
      // GitHub looks for mentions and for numbers of issues after it has removed the escapes.
      if (c == '@' || c == '#') escaped += "&#8203;";
    }
    return escaped;
  }

  Style style_;
  std::string text_;
};

Cell marked(const Mark& mark, std::string_view rest) {
  const char* sign = std::array{"[+]", "[~]", "[x]", "[x]", "[-]"}.at(static_cast<size_t>(mark.verdict));
  return {fmt::format("{} {}", sign, rest), mark.verdict};
}

Cell total(int score) {
  return {fmt::format("{} ({})", score_text(score), band_of(score).word), score >= 75   ? Verdict::kPass
                                                                          : score >= 50 ? Verdict::kWarn
                                                                                        : Verdict::kFail};
}

std::string name_of(const Posture& posture) {
  std::vector<std::string> facts{posture.source};
  if (posture.place.file && posture.origin.syntax != Syntax::kSandbox &&
      posture.subject != Subject::kDockerfile)
    facts.push_back(posture.place.describe());
  if (!posture.runtime.empty()) facts.push_back("runtime " + posture.runtime);
  if (const auto hardened = hardened_runtime(posture.runtime); !hardened.empty())
    facts.push_back(fmt::format("{} earns no points", hardened));
  return fmt::format("{} ({})", posture.target, join(facts, ", "));
}

void show_one(Page& page, const Report& report, size_t workloads) {
  page.heading({"Containment of " + name_of(*report.posture)});
  std::vector<Row> rows{{{"Verdict"}, {"Dimension"}, {"Points"}, {"Detail"}}};
  for (size_t axis = 0; axis < kAxes; ++axis) {
    const Mark& mark = report.marks[axis];
    rows.push_back(
        {marked(mark, verdict_name(mark.verdict)),
         {std::string(report.dimensions()[axis].title)},
         {report.is_scored() ? fmt::format("{:>2}/{}", mark.score, report.dimensions()[axis].max) : "-"},
         {mark.detail}});
  }
  page.table(rows);
  if (!report.is_scored())
    return page.paragraph(
        {"An image gets no score. Scan the container, or the file that says how it is run."});
  const Cell score = total(report.score);
  page.paragraph({"Score: " + score.text, score.tone});
  if (workloads > 1)
    page.paragraph({fmt::format("This is the weakest of {} workloads. --all lists each.", workloads)});
  page.list("Notes:", report.posture->notes);
}

void show_summary(Page& page, std::span<const Report> reports) {
  // A note that many share is said once.
  std::map<std::string_view, std::vector<const Posture*>> holders;
  for (const Report& report : reports) {
    for (const std::string& note : report.posture->notes) holders[note].push_back(report.posture);
  }
  std::vector<std::string> notes;
  notes.reserve(holders.size());
  for (const auto& [note, postures] : holders) {
    notes.push_back(fmt::format("{}{}: {}", postures[0]->target,
                                postures.size() > 1 ? fmt::format(" and {} more", postures.size() - 1) : "",
                                note));
  }
  page.list("Notes:", notes);
  const Report& worst = weakest(reports);
  page.paragraph(
      {fmt::format("Weakest of {}: {}, {}", reports.size(), worst.posture->target, total(worst.score).text),
       total(worst.score).tone});
}

void show_all(Page& page, std::span<const Report> reports) {
  page.heading({fmt::format("Containment of each workload ({})", reports[0].posture->source)});
  std::vector<Row> rows{{{"Score"}}};
  for (const Dimension& dimension : reports[0].dimensions())
    rows[0].push_back({std::string(dimension.column)});
  rows[0].push_back({"Target"});
  for (const Report& report : reports) {
    Row& row = rows.emplace_back(Row{{score_text(report.score), total(report.score).tone}});
    for (const Mark& mark : report.marks) row.push_back(marked(mark, fmt::format("{:>2}", mark.score)));
    row.push_back({report.posture->target});
  }
  page.table(rows);
  show_summary(page, reports);
}

// Containers and Dockerfiles have different dimensions, so one column names those that lose points.
void show_repository(Page& page, std::span<const Report> reports) {
  page.heading({"Containment of each workload"});
  std::vector<Row> rows{{{"Score"}, {"Source"}, {"Where"}, {"Target"}, {"Loses points on"}}};
  for (const Report& report : reports) {
    std::vector<std::string> lost;
    for (size_t axis = 0; axis < kAxes; ++axis) {
      if (is_finding(report.marks[axis])) lost.push_back(to_lower(report.dimensions()[axis].column));
    }
    const Posture& posture = *report.posture;
    rows.push_back({{score_text(report.score), total(report.score).tone},
                    {posture.source},
                    {posture.place.describe()},
                    {posture.target},
                    {lost.empty() ? "nothing" : join(lost, ", ")}});
  }
  page.table(rows);
  show_summary(page, reports);
}

void show_comparison(Page& page, const Report& a, const Report& b) {
  page.heading({fmt::format("A: {} against B: {}", name_of(*a.posture), name_of(*b.posture))});
  const auto change = [](int from, int to) {
    return Cell{from == to ? "=" : fmt::format("{:+}", to - from)};
  };
  const auto cell = [](const Mark& mark) {
    return marked(mark, fmt::format("{:>2} {}", mark.score, verdict_name(mark.verdict)));
  };
  std::vector<Row> rows{{{"Dimension"}, {"A"}, {"B"}, {"B - A"}}};
  for (size_t axis = 0; axis < kAxes; ++axis) {
    rows.push_back({{std::string(a.dimensions()[axis].title)},
                    cell(a.marks[axis]),
                    cell(b.marks[axis]),
                    change(a.marks[axis].score, b.marks[axis].score)});
  }
  rows.push_back({{"Score"}, total(a.score), total(b.score), change(a.score, b.score)});
  page.table(rows);
  page.list("Notes on A:", a.posture->notes);
  page.list("Notes on B:", b.posture->notes);
}

void show_fix(Page& page, const Report& report, const std::string& snippet) {
  std::vector<std::string> items;
  for (const Change& change : changes_for(report))
    items.push_back(fmt::format("{}: {}", report.dimensions()[change.axis].key, change.fix));
  page.list("Fixes for " + report.posture->target + ":", items);
  if (!items.empty() && report.posture->origin.syntax == Syntax::kAdvised) return;
  if (snippet.empty())
    return page.paragraph({"Nothing to change: this is the highest score that the source can reach."});
  page.paragraph({fmt::format("{}:", how_to_apply(report.posture->origin.syntax))});
  page.code(snippet);
}

}  // namespace

std::string render_text(const Outcome& outcome, Style style) {
  Page page(style);
  if (outcome.layout == Outcome::Layout::kOne) show_one(page, outcome.reports[0], outcome.workloads);
  if (outcome.layout == Outcome::Layout::kRepository) show_repository(page, outcome.reports);
  if (outcome.layout == Outcome::Layout::kAll) show_all(page, outcome.reports);
  if (outcome.layout == Outcome::Layout::kCompare)
    show_comparison(page, outcome.reports[0], outcome.reports[1]);
  if (outcome.snippet) show_fix(page, weakest(outcome.reports), *outcome.snippet);
  return page.take();
}

std::string render_violations(std::span<const Violation> violations, size_t workloads, Style style) {
  Page page(style);
  page.heading({fmt::format("Policy check of {} workload{}", workloads, workloads == 1 ? "" : "s")});
  std::vector<Row> rows{{{"Rule"}, {"Where"}, {"Target"}, {"Found"}}};
  std::set<const Rule*> broken;
  for (const auto& [posture, rule, fact] : violations) {
    rows.push_back({{std::string(kDimensions[rule->axis].key), Verdict::kFail},
                    {fact.place.describe()},
                    {posture->target},
                    {fact.evidence}});
    broken.insert(rule);
  }
  std::vector<std::string> requirements;
  requirements.reserve(broken.size());
  for (const Rule* rule : broken)
    requirements.push_back(fmt::format("{}: {}", kDimensions[rule->axis].key, rule->requirement));
  if (violations.empty()) {
    page.line({"All seven rules hold.", Verdict::kPass});
  } else {
    page.table(rows);
  }
  page.list("The broken rules require that:", requirements);
  return page.take();
}

}  // namespace ironctl::scan
