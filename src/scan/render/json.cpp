#include "base/json.hpp"

#include <fmt/core.h>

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
  json["score"] = report.score;
  json["grade"] = band_of(report.score).letter;
  return json;
}

Json heading_of(size_t axis, const Mark& mark) {
  Json json;
  json["key"] = kDimensions[axis].key;
  json["title"] = kDimensions[axis].title;
  json["verdict"] = verdict_name(mark.verdict);
  return json;
}

Json json_of(const Report& report) {
  const Posture& posture = *report.posture;
  Json json = summary_of(report);
  json["max"] = 100;
  for (size_t axis = 0; axis < kAxes; ++axis) {
    const Mark& mark = report.marks[axis];
    Json entry = heading_of(axis, mark);
    entry["score"] = mark.score;
    entry["max"] = kDimensions[axis].max;
    entry["detail"] = mark.detail;
    if (mark.place.file) {
      entry["file"] = *mark.place.file;
      entry["line"] = mark.place.line;
    }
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
    Json item = heading_of(change.axis, report.marks[change.axis]);
    item["fix"] = change.fix;
    item["explanation"] = kDimensions[change.axis].risk;
    json["items"].push_back(std::move(item));
  }
  return json;
}

std::string uri_of(std::string_view path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const unsigned char c : path) {
    const bool safe = std::isalnum(c) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
    uri += safe ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return uri;
}

Json sarif_result(const Report& report, const Change& change) {
  const Mark& mark = report.marks[change.axis];
  const Dimension& dimension = kDimensions[change.axis];
  Json location;
  if (mark.place.file) {
    location["physicalLocation"]["artifactLocation"]["uri"] = uri_of(*mark.place.file);
    location["physicalLocation"]["region"]["startLine"] = mark.place.line;
  }
  location["logicalLocations"][0]["name"] = report.posture->target;
  // SARIF reads square brackets as a link.
  std::string message;
  for (const char c :
       printable(fmt::format("{}: {}. Fix: {}", report.posture->target, mark.detail, change.fix))) {
    if (c == '[' || c == ']' || c == '\\') message += '\\';
    message += c;
  }
  Json result;
  result["ruleId"] = dimension.key;
  result["ruleIndex"] = static_cast<size_t>(change.axis);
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
  json["mode"] = "container";
  json.update(json_of(worst));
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
  for (const Dimension& dimension : kDimensions) {
    Json rule;
    rule["id"] = dimension.key;
    rule["shortDescription"]["text"] = dimension.title;
    rule["fullDescription"]["text"] = dimension.risk;
    driver["rules"].push_back(std::move(rule));
  }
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

std::string render_badge_json(int score) {
  Json json;
  json["schemaVersion"] = 1;
  json["label"] = "containment";
  json["message"] = score_text(score);
  json["color"] = band_of(score).colour.substr(1);
  return dump_json(json) + "\n";
}

}  // namespace ironctl::scan
