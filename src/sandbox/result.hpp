#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <vector>

#include "base/json.hpp"
#include "egress/proxy_connection.hpp"
#include "sandbox/capture.hpp"

namespace ironctl {

enum class Outcome { kExited, kSignaled, kTimedOut, kOutOfMemory, kKilled };

constexpr std::array<std::string_view, 5> kOutcomeNames{"exited", "signaled", "timed_out", "out_of_memory",
                                                        "killed"};

constexpr int kExitTimedOut = 124;
constexpr int kExitFailure = 125;
constexpr int kExitKilled = 137;

std::string_view outcome_name(Outcome outcome);
std::optional<Outcome> find_outcome(std::string_view name);

struct Result {
  int exit_code = 0;
  Outcome outcome = Outcome::kExited;
  CapturedText out;
  CapturedText err;
  std::chrono::milliseconds duration{};
  std::string image;
  std::string containment;
  std::string session;  // the stopped one that holds a one-shot command's changes
  Traffic traffic;
  // A signal ended the command, or came after its end, so nobody should wait for a stalled reader.
  bool interrupted = false;
  // What ironctl has to say about the run, apart from the command's own output.
  std::vector<std::string> notes;

  // Whatever its code: it was not ended for it.
  [[nodiscard]] bool ended_by_itself() const {
    return outcome == Outcome::kExited || outcome == Outcome::kSignaled;
  }
  [[nodiscard]] Json to_json() const;
  [[nodiscard]] std::string to_text() const;
};

}  // namespace ironctl
