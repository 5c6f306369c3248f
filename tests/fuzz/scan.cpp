// A Compose file, Kubernetes manifests or a bundle's config.json; or after a first line of `#!SOURCE`, any
// format that needs no helper. Lines of %% add a .env, and then other.yaml.
#include "base/text.hpp"
#include "jail.hpp"
#include "scan/input/documents.hpp"
#include "scan/remedy.hpp"
#include "scan/render/render.hpp"
#include "scan/sources/sources.hpp"
#include "target.hpp"

namespace ironctl::fuzz {
namespace {

using namespace scan;

const Jail kJail;

std::optional<Postures> read_as(std::string_view source, std::string_view text) {
  const std::string path = "/project/input.yaml";
  kJail.put(path, text);
  std::optional<Postures> postures;
  kJail.run([&] {
    postures = unless_refused([&] { return read_source(source_named(source), path, {.all = true}); });
  });
  return postures;
}

void check_score(const Report& report) {
  int sum = 0;
  for (size_t axis = 0; axis < kAxes; ++axis) {
    const Mark& mark = report.marks[axis];
    const int most = report.dimensions()[axis].max;
    require(mark.score >= 0 && mark.score <= most && (mark.verdict == Verdict::kPass) == (mark.score == most),
            "full points go with a pass", mark.detail);
    require(mark.verdict != Verdict::kUnknown || mark.score == 0, "what is not known earns nothing",
            mark.detail);
    sum += mark.score;
  }
  require(report.score == sum, "the score is the sum of the marks");
}

void check_renderings(const Outcome& outcome) {
  const std::string plain = render_text(outcome, Style::kPlain);
  require(printable(plain, "\n") == plain, "no control character reaches a terminal", plain);
  const std::string markdown = render_text(outcome, Style::kMarkdown);
  for (const std::string& line : split(markdown, '\n'))
    require(line.starts_with("    ") || !contains(line, "<"), "no input becomes HTML", line);
  for (const std::string& json : {render_json(outcome, false), render_sarif(outcome)})
    require(try_read_json(json, "output") != nullptr, "JSON output is JSON", json);
}

void check_fix(const Postures& postures, std::string_view text, const std::string& snippet) {
  const auto readable = unless_refused([&] {
    read_documents(snippet, "fix", [](const NodePtr& /*document*/) {});
    return true;
  });
  require(readable.has_value(), "a fix is YAML or JSON", snippet);
  if (postures[0].origin.syntax != Syntax::kCompose || snippet.empty()) return;
  // Not every file can be appended to: it may be JSON, or UTF-16.
  const auto fixed = read_as("compose", std::string(text) + "\n---\n" + snippet);
  if (!fixed || fixed->size() != postures.size()) return;
  for (size_t i = 0; i < postures.size(); ++i)
    require(grade((*fixed)[i]).score >= grade(postures[i]).score, "a fix lowers no score", snippet);
}

}  // namespace

void test(std::string_view input) {
  const std::string_view text = take_until(input, "\n%%\n");
  kJail.put("/project/.env", take_until(input, "\n%%\n"));
  kJail.put("/project/other.yaml", input);
  std::string_view source = contains(text, "ociVersion") ? "bundle"
                            : contains(text, "kind")     ? "k8s"
                                                         : "compose";
  for (const Source& each : all_sources()) {
    if ((each.read != nullptr || each.name == "dockerfile") &&
        text.starts_with("#!" + std::string(each.name) + "\n"))
      source = each.name;
  }
  const auto postures = read_as(source, text);
  if (!postures) return;
  require(!postures->empty(), "a source gives a posture, or refuses");
  Postures patched = *postures;
  std::erase_if(patched,
                [&](const Posture& each) { return each.origin.syntax != (*postures)[0].origin.syntax; });
  const std::string snippet = fix_snippet(patched);
  const Outcome outcome{postures->size() > 1 ? Outcome::Layout::kAll : Outcome::Layout::kOne,
                        grade_each(*postures), snippet};
  for (const Posture& posture : *postures) {
    const Report report = grade(posture);
    check_score(report);
    require(weakest(outcome.reports).score <= report.score, "the weakest container counts");
  }
  check_renderings(outcome);
  check_fix(*postures, text, snippet);
}

}  // namespace ironctl::fuzz
