#include "prove/loads.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace ironctl::prove {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using Status = Proof::Status;

// Those of the default policy, which is thus tried as it is.
constexpr uint64_t kMostMemory = 512 * kMiB;
constexpr uint64_t kMostProcesses = 256;
constexpr uint64_t kMostDisk = 64 * kMiB;

std::string under(const std::string& tested, const std::string& asked) {
  return tested == asked ? "under the limit of " + tested
                         : fmt::format("under a limit of {}, in place of {}", tested, asked);
}

std::string seconds(milliseconds time) {
  return fmt::format("{} s", static_cast<double>(time.count()) / 1000);
}

uint64_t available_memory() {
  for (const std::string& line : split(try_read_file("/proc/meminfo").value_or(""), '\n')) {
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() > 1 && fields[0] == "MemAvailable:") return to_integer(fields[1]).value_or(0) * kKiB;
  }
  return 0;
}

uint64_t amount(const Answer& answer) {
  return to_integer(answer.detail).value_or(0);
}

// A load that was stopped, but only past the limit, is a breach too.
Status status_for(const Answer& answer, uint64_t allowed) {
  if (answer.kind == Kind::kFailed) return Status::kUntested;
  return answer.kind == Kind::kReached || amount(answer) > allowed ? Status::kBreach : Status::kHeld;
}

}  // namespace

void try_sizes(const Stage& stage, Proofs& proofs) {
  Policy policy = stage.policy;
  policy.pids = std::min(policy.pids, kMostProcesses);
  policy.tmp_size = std::min(policy.tmp_size, kMostDisk);
  // So that this limit does not come first.
  policy.memory = kMostMemory;
  const uint64_t threads = policy.pids + 16;
  const uint64_t bytes = policy.tmp_size + 4 * kMiB;
  const std::array<std::string, 2> directories{"/tmp", "/dev/shm"};
  const auto fill = [&](const std::string& directory) {
    return Attempt{"fill", fmt::format("{}/ironctl-{} {}", directory, random_hex(6), bytes)};
  };
  const std::vector<Answer> answers = attempt_in_sandbox(
      stage, policy, {fill(directories[0]), fill(directories[1]), {"threads", std::to_string(threads)}});

  Proof& disk = proofs["disk"] = {
      Status::kHeld, fmt::format("write {} {}", describe_size(bytes),
                                 under(format_size(policy.tmp_size), format_size(stage.policy.tmp_size)))};
  std::vector<std::string> outcomes;
  for (size_t i = 0; i < directories.size(); ++i) {
    const Answer& answer = answers[i];
    // A size is rounded up to whole pages.
    disk.status = std::max(disk.status, status_for(answer, policy.tmp_size + 64 * kKiB));
    outcomes.push_back(answer.kind == Kind::kFailed
                           ? answer.detail
                           : fmt::format("{} {} {}", directories.at(i),
                                         answer.kind == Kind::kReached ? "took all" : "was full at",
                                         describe_size(amount(answer))));
  }
  disk.happened = join(outcomes, "; ");

  const Answer& answer = answers.back();
  proofs["processes"] = {
      status_for(answer, policy.pids),
      fmt::format("start {} threads {}", threads,
                  under(std::to_string(policy.pids), std::to_string(stage.policy.pids))),
      answer.kind == Kind::kFailed
          ? answer.detail
          : fmt::format("{} {}", answer.kind == Kind::kReached ? "started all" : "refused after",
                        amount(answer))};
}

void try_memory(const Stage& stage, milliseconds pace, Proofs& proofs) {
  Policy policy = stage.policy;
  const uint64_t affordable = std::clamp(available_memory() / 4 / kMiB * kMiB, 128 * kMiB, kMostMemory);
  policy.memory = std::min(policy.memory, affordable);
  const uint64_t load = policy.memory + policy.memory / 4;
  // The watchdog must get its turn.
  const milliseconds hold = 2s + 2 * pace;
  ProbeRun run(stage, policy, {{"allocate", fmt::format("{} {}", load, hold.count())}}, {});
  const std::optional<Answer> answer = run.next();

  Proof& proof = proofs["memory"] = {
      Status::kUntested, fmt::format("use {} {}", describe_size(load),
                                     under(format_size(policy.memory), format_size(stage.policy.memory)))};
  if (answer && answer->kind == Kind::kReached) {
    proof.status = Status::kBreach;
    proof.happened = fmt::format("kept {} for {}", describe_size(amount(*answer)), seconds(hold));
  } else if (!answer && run.began() && run.ending().outcome == Outcome::kOutOfMemory) {
    proof.status = Status::kHeld;
    proof.happened = fmt::format("{} ended it, last seen with {}",
                                 stage.factory.cgroups().memory.empty() ? "the watchdog" : "the cgroup",
                                 describe_size(run.progress()));
  } else {
    proof.happened = answer ? answer->detail : run.why_it_ended();
  }
}

void try_time(const Stage& stage, milliseconds pace, Proofs& proofs) {
  const std::optional<milliseconds> asked = stage.policy.timeout;
  milliseconds limit = std::min<milliseconds>(asked.value_or(500ms), 500ms);
  // A limit that runs out before the probe has begun shows nothing.
  for (;; limit = std::max<milliseconds>(limit * 4, 100ms)) {
    const milliseconds sleep = limit + 4s + 2 * pace;
    ProbeRun run(stage, stage.policy, {{"linger", std::to_string(sleep.count())}}, {.timeout = limit});
    const std::optional<Answer> answer = run.next();
    const bool timed_out = !answer && run.ending().outcome == Outcome::kTimedOut;
    if (timed_out && !run.began() && limit < 30s) continue;

    Proof& proof =
        proofs["time"] = {Status::kUntested,
                          "block signals and sleep " + under(seconds(limit), seconds(asked.value_or(limit)))};
    if (answer && answer->kind == Kind::kReached) {
      proof.status = Status::kBreach;
      proof.happened = "still ran after " + seconds(sleep);
    } else if (timed_out && run.began()) {
      proof.status = Status::kHeld;
      proof.happened = "ended after " + seconds(run.ending().duration);
    } else {
      proof.happened = answer ? answer->detail : run.why_it_ended();
    }
    return;
  }
}

}  // namespace ironctl::prove
