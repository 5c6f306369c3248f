#include "base/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/locations.hpp"
#include "base/text.hpp"
#include "scan/readings.hpp"
#include "scan/remedy.hpp"
#include "scan/render/render.hpp"

namespace ironctl::scan {
namespace {

std::string now() {
  const std::time_t seconds = std::time(nullptr);
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

Json summary_of(const Report& report) {
  Json json;
  json["source"] = report.posture->source;
  json["target"] = report.posture->target;
  if (!report.is_scored()) return json;
  json["score"] = report.score;
  json["grade"] = band_of(report.score).letter;
  return json;
}

Json heading_of(const Report& report, size_t axis) {
  Json json;
  json["key"] = report.dimensions()[axis].key;
  json["title"] = report.dimensions()[axis].title;
  json["verdict"] = verdict_name(report.marks[axis].verdict);
  return json;
}

void add_place(Json& json, const Place& place) {
  if (place.file) json["file"] = *place.file;
  if (place.line > 0) json["line"] = place.line;
}

Json json_of(const Report& report) {
  const Posture& posture = *report.posture;
  Json json;
  json["mode"] = std::array{"container", "image", "dockerfile"}.at(static_cast<size_t>(posture.subject));
  json.update(summary_of(report));
  if (report.is_scored()) json["max"] = 100;
  add_place(json, posture.place);
  for (size_t axis = 0; axis < kAxes; ++axis) {
    const Mark& mark = report.marks[axis];
    Json entry = heading_of(report, axis);
    if (report.is_scored()) {
      entry["score"] = mark.score;
      entry["max"] = report.dimensions()[axis].max;
    }
    entry["detail"] = mark.detail;
    add_place(entry, mark.place);
    json["dimensions"].push_back(std::move(entry));
  }
  if (!posture.runtime.empty()) json["runtime"] = posture.runtime;
  if (const auto hardened = hardened_runtime(posture.runtime); !hardened.empty())
    json["hardenedRuntime"] = hardened;
  if (!posture.notes.empty()) json["notes"] = posture.notes;
  return json;
}

Json remediation_of(const Report& report, const std::string& snippet) {
  Json json = summary_of(report);
  json["snippet"] = snippet;
  json["items"] = Json::array();
  for (const Change& change : changes_for(report)) {
    Json item = heading_of(report, change.axis);
    item["fix"] = change.fix;
    item["explanation"] = report.dimensions()[change.axis].risk;
    json["items"].push_back(std::move(item));
  }
  return json;
}

std::string uri_of(std::string_view path) {
  while (path.starts_with("./")) path.remove_prefix(std::min(path.find_first_not_of('/', 1), path.size()));
  return (path.starts_with('/') ? "file://" : "") + escape_for_uri(path);
}

void add_sarif_rules(Json& driver, const Dimensions& dimensions) {
  for (const Dimension& dimension : dimensions) {
    Json rule;
    rule["id"] = dimension.key;
    rule["shortDescription"]["text"] = dimension.title;
    rule["fullDescription"]["text"] = dimension.risk;
    driver["rules"].push_back(std::move(rule));
  }
}

Json sarif_result(const Report& report, const Change& change) {
  const Mark& mark = report.marks[change.axis];
  const Dimension& dimension = report.dimensions()[change.axis];
  Json location;
  // GitHub refuses a result with no file and line, so what has none is given a name and the first line.
  location["physicalLocation"]["artifactLocation"]["uri"] =
      uri_of(mark.place.file ? *mark.place.file : report.posture->source + "/" + report.posture->target);
  location["physicalLocation"]["region"]["startLine"] = std::max<size_t>(mark.place.line, 1);
  location["logicalLocations"][0]["name"] = report.posture->target;
  // SARIF reads square brackets as a link, and braces as a placeholder.
  std::string message;
  for (const char c :
       printable(fmt::format("{}: {}. Fix: {}", report.posture->target, mark.detail, change.fix))) {
    if (c == '[' || c == ']' || c == '\\') message += '\\';
    message.append(c == '{' || c == '}' ? 2 : 1, c);
  }
  Json result;
  result["ruleId"] = dimension.key;
  result["ruleIndex"] = change.axis + (report.posture->subject == Subject::kDockerfile ? size_t{kAxes} : 0);
  result["level"] = mark.verdict != Verdict::kWarn && dimension.max >= 15 ? "error" : "warning";
  result["message"]["text"] = message;
  result["locations"].push_back(std::move(location));
  return result;
}

}  // namespace

std::string render_json(const Outcome& outcome, bool indented) {
  const Report& worst = weakest(outcome.reports);
  Json json;
  json["schemaVersion"] = "1.1";
  json["report"] = "ironctl-containment-scan";
  json.update(json_of(worst));
  if (outcome.layout != Outcome::Layout::kCompare) json["workloads"] = outcome.workloads;
  json["generatedAt"] = now();
  json["version"] = version();
  if (outcome.snippet) json["remediation"] = remediation_of(worst, *outcome.snippet);
  if (outcome.layout == Outcome::Layout::kCompare)
    json["delta"] = outcome.reports[1].score - outcome.reports[0].score;
  if (outcome.layout != Outcome::Layout::kOne) {
    Json& each = json["targets"];
    for (const Report& report : outcome.reports) each.push_back(json_of(report));
  }
  return dump_json(json, indented ? 2 : -1) + "\n";
}

std::string render_sarif(const Outcome& outcome) {
  Json run;
  Json driver;
  driver["name"] = "ironctl scan";
  driver["version"] = version();
  add_sarif_rules(driver, kDimensions);
  const auto is_dockerfile = [](const Report& report) {
    return report.posture->subject == Subject::kDockerfile;
  };
  if (std::any_of(outcome.reports.begin(), outcome.reports.end(), is_dockerfile))
    add_sarif_rules(driver, kDockerfileDimensions);
  run["tool"]["driver"] = std::move(driver);
  Json& results = run["results"] = Json::array();
  for (const Report& report : outcome.reports) {
    for (const Change& change : changes_for(report)) results.push_back(sarif_result(report, change));
  }
  Json log;
  log["$schema"] = "https://json.schemastore.org/sarif-2.1.0.json";
  log["version"] = "2.1.0";
  log["runs"].push_back(std::move(run));
  return dump_json(log, 2) + "\n";
}

std::string escape_for_uri(std::string_view path) {
  std::string uri;
  for (const unsigned char c : path) {
    const bool safe = std::isalnum(c) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
    uri += safe ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return uri;
}

std::string render_violations_json(std::span<const Violation> violations, size_t workloads, bool indented) {
  Json json;
  json["schemaVersion"] = "1.1";
  json["report"] = "ironctl-policy-check";
  json["passed"] = violations.empty();
  json["workloads"] = workloads;
  Json& list = json["violations"] = Json::array();
  for (const auto& [posture, rule, fact] : violations) {
    Json entry;
    entry["target"] = posture->target;
    entry["key"] = kDimensions[rule->axis].key;
    entry["title"] = kDimensions[rule->axis].title;
    entry["requirement"] = rule->requirement;
    entry["evidence"] = fact.evidence;
    entry["verdict"] = verdict_name(fact.value == Answer::kNo ? Verdict::kFail : Verdict::kUnknown);
    add_place(entry, fact.place);
    list.push_back(std::move(entry));
  }
  return dump_json(json, indented ? 2 : -1) + "\n";
}

std::string render_admission(std::string_view uid, const std::optional<std::string>& refusal,
                             std::span<const Report> reports) {
  // The API server cuts a longer warning.
  constexpr size_t kLongestWarning = 250;
  Json response;
  response["uid"] = uid;
  response["allowed"] = !refusal;
  if (refusal) {
    response["status"]["code"] = 403;
    response["status"]["message"] = printable(*refusal);
  }
  for (const Report& report : reports) {
    for (const Change& change : changes_for(report)) {
      response["warnings"].push_back(
          printable(fmt::format("{}: {} ({})", kDimensions[change.axis].key, report.marks[change.axis].detail,
                                report.posture->target)
                        .substr(0, kLongestWarning)));
    }
  }
  Json review;
  review["apiVersion"] = "admission.k8s.io/v1";
  review["kind"] = "AdmissionReview";
  review["response"] = std::move(response);
  return dump_json(review) + "\n";
}

std::string render_badge_json(int score) {
  Json json;
  json["schemaVersion"] = 1;
  json["label"] = "containment";
  json["message"] = score_text(score);
  json["color"] = band_of(score).colour.substr(1);
  return dump_json(json) + "\n";
}

}  // namespace ironctl::scan
