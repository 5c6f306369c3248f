#include "sandbox/result.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace ironctl {

std::string_view outcome_name(Outcome outcome) {
  return kOutcomeNames.at(static_cast<size_t>(outcome));
}

std::optional<Outcome> find_outcome(std::string_view name) {
  const auto* const found = std::find(kOutcomeNames.begin(), kOutcomeNames.end(), name);
  if (found == kOutcomeNames.end()) return std::nullopt;
  return static_cast<Outcome>(found - kOutcomeNames.begin());
}

WorkspaceChanges WorkspaceChanges::bounded(uint64_t checkpoint, const std::vector<ChangedFile>& all) {
  constexpr size_t kMostFiles = 50;
  constexpr size_t kMostBytes = 4096;
  WorkspaceChanges changes{checkpoint};
  size_t bytes = 0;
  for (const ChangedFile& file : all) {
    if (changes.files.size() == kMostFiles || (bytes += file.name.size()) > kMostBytes) break;
    changes.files.push_back(file);
  }
  changes.omitted = all.size() - changes.files.size();
  return changes;
}

void WorkspaceChanges::add_to(Json& object) const {
  if (checkpoint == 0) return;
  Json list = Json::array();
  for (const ChangedFile& file : files) list.push_back({{"name", file.name}, {"status", file.status}});
  object.update({{"checkpoint", checkpoint}, {"changes", std::move(list)}, {"omitted_changes", omitted}});
}

Json Result::to_json() const {
  Json json{
      {"exit_code", exit_code},
      {"outcome", outcome_name(outcome)},
      {"stdout", out.text},
      {"stderr", err.text},
      {"duration_ms", duration.count()},
      {"omitted_bytes", {{"stdout", out.omitted}, {"stderr", err.omitted}}},
      {"image", image},
      {"containment", containment},
  };
  if (!session.empty()) json["session"] = session;
  if (!notes.empty()) json["notes"] = notes;
  changes.add_to(json);
  return json;
}

std::string Result::to_text() const {
  std::string text =
      fmt::format("exit_code: {}\ncontainment: {}\nimage: {}\n", exit_code, containment, image);
  if (outcome != Outcome::kExited) text += fmt::format("outcome: {}\n", outcome_name(outcome));
  for (const std::string& note : notes) text += fmt::format("note: {}\n", printable(note));
  if (changes.checkpoint != 0) {
    std::vector<std::string> parts;
    for (const ChangedFile& file : changes.files) parts.push_back(printable(file.status + " " + file.name));
    if (changes.omitted > 0) parts.push_back(fmt::format("{} more", changes.omitted));
    text += fmt::format("checkpoint: {}\nchanges: {}\n", changes.checkpoint, join(parts, ", "));
  }
  const bool open_line = !out.text.empty() && !out.text.ends_with('\n');
  return text +
         fmt::format("--- stdout ---\n{}{}--- stderr ---\n{}", out.text, open_line ? "\n" : "", err.text);
}

}  // namespace ironctl
