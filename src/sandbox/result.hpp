#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <vector>

#include "base/json.hpp"
#include "checkpoint/changed_file.hpp"
#include "egress/traffic.hpp"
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

// What changed in the workspace while a command ran, where checkpoints are taken.
struct WorkspaceChanges {
  uint64_t checkpoint = 0;  // 0 if nothing did
  std::vector<ChangedFile> files;
  uint64_t omitted = 0;

  // With no more of the files than a result has room for.
  static WorkspaceChanges bounded(uint64_t checkpoint, const std::vector<ChangedFile>& all);
  // Adds nothing if nothing changed.
  void add_to(Json& object) const;
  void visit(auto& field) { field(checkpoint, files, omitted); }
};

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
  WorkspaceChanges changes;

  // Whatever its code: it was not ended for it.
  [[nodiscard]] bool ended_by_itself() const {
    return outcome == Outcome::kExited || outcome == Outcome::kSignaled;
  }
  [[nodiscard]] Json to_json() const;
  [[nodiscard]] std::string to_text() const;
};

}  // namespace ironctl
