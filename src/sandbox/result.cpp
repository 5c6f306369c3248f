#include "sandbox/result.hpp"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace ironctl {

std::string_view outcome_name(Outcome outcome) {
  constexpr std::array kNames{"exited", "signaled", "timed_out", "out_of_memory", "killed"};
  return kNames.at(static_cast<size_t>(outcome));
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
  return json;
}

std::string Result::to_text() const {
  std::string text =
      fmt::format("exit_code: {}\ncontainment: {}\nimage: {}\n", exit_code, containment, image);
  if (outcome != Outcome::kExited) text += fmt::format("outcome: {}\n", outcome_name(outcome));
  for (const std::string& note : notes) text += fmt::format("note: {}\n", printable(note));
  const bool open_line = !out.text.empty() && !out.text.ends_with('\n');
  return text +
         fmt::format("--- stdout ---\n{}{}--- stderr ---\n{}", out.text, open_line ? "\n" : "", err.text);
}

}  // namespace ironctl
