#include "http/metrics.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "sandbox/result.hpp"

namespace ironctl::http {
namespace {

constexpr const char* kNotRunOutcome = "not_run";
constexpr const char* kInvalid = "invalid";
constexpr const char* kBusyOutcome = "busy";

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP ironctl_{0} {2}\n# TYPE ironctl_{0} {1}\n", name, type, help);
}

std::string single(std::string_view name, std::string_view help, auto value) {
  return heading(name, name.ends_with("_total") ? "counter" : "gauge", help) +
         fmt::format("ironctl_{} {}\n", name, value);
}

// A limit that is not set has no series.
std::string budget_series(const mcp::Usage& usage) {
  const auto& [memory, millicpus, calls, sessions] = usage.capacity;
  const auto cpus = [](uint64_t thousandths) { return static_cast<double>(thousandths) / 1000; };
  double ratio = 0;
  for (const auto& [used, most] : {std::pair{usage.used.memory, memory},
                                   {usage.used.millicpus, millicpus},
                                   {usage.used.sessions, sessions}}) {
    if (most != mcp::kUnlimited && most > 0)
      ratio = std::max(ratio, static_cast<double>(used) / static_cast<double>(most));
  }
  std::string text =
      single("sessions", "Sessions that are running.", usage.used.sessions) +
      single("admitted_memory_bytes", "The sum of the sandboxes' limits on memory.", usage.used.memory) +
      single("admitted_cpus", "The sum of the running commands' limits on CPU.", cpus(usage.used.millicpus)) +
      single("budget_used_ratio", "How full the fullest of the three budgets is, from 0 to 1.", ratio);
  if (sessions != mcp::kUnlimited) text += single("budget_sessions", "--max-sessions.", sessions);
  if (memory != mcp::kUnlimited) text += single("budget_memory_bytes", "--budget-memory.", memory);
  if (millicpus != mcp::kUnlimited) text += single("budget_cpus", "--budget-cpus.", cpus(millicpus));
  return text;
}

}  // namespace

// Every series exists from the start, so that a rate sees its first increase.
Metrics::Metrics() : outcomes_{{kNotRunOutcome, 0}, {kInvalid, 0}, {kBusyOutcome, 0}} {
  for (const std::string_view name : kOutcomeNames) outcomes_.emplace(name, 0);
}

mcp::PreparedCall Metrics::metered(const std::function<mcp::PreparedCall()>& prepare) {
  try {
    return [this, call = prepare(), arrived = Clock::now()](const mcp::CallContext& context) {
      const auto answer = [&](const mcp::Answer& given) {
        observe(given, Clock::now() - arrived);
        context.answer(given);
      };
      mcp::run_call(call, {context.stop, context.progress, answer, context.streams});
    };
  } catch (const Error& error) {
    count(error.code() == mcp::kServerBusy      ? kBusyOutcome
          : error.code() == mcp::kNoSuchSession ? kNotRunOutcome
                                                : kInvalid);
    throw;
  }
}

void Metrics::count(const std::string& outcome) {
  const std::lock_guard lock(mutex_);
  ++outcomes_[outcome];
}

void Metrics::observe(const mcp::Answer& answer, Clock::duration taken) {
  count(answer.structured == nullptr ? kNotRunOutcome : text_member(*answer.structured, "outcome"));
  const double seconds = std::chrono::duration<double>(taken).count();
  const std::lock_guard lock(mutex_);
  for (size_t bucket = 0; bucket < kBucketSeconds.size(); ++bucket)
    within_bucket_.at(bucket) += seconds <= kBucketSeconds.at(bucket) ? 1 : 0;
  ++timed_calls_;
  total_seconds_ += seconds;
}

std::string Metrics::exposition(const Readings& readings) {
  const auto& [load, usage, connections, forwarded] = readings;
  const std::lock_guard lock(mutex_);
  std::string text = heading("calls_total", "counter", "Commands asked for, by how they ended.");
  for (const auto& [outcome, calls] : outcomes_)
    text += fmt::format("ironctl_calls_total{{outcome=\"{}\"}} {}\n", outcome,
                        calls + (outcome == kBusyOutcome ? load.turned_away : 0));

  text += heading("call_duration_seconds", "histogram", "From a command's arrival to its result.");
  for (size_t bucket = 0; bucket < kBucketSeconds.size(); ++bucket) {
    text += fmt::format("ironctl_call_duration_seconds_bucket{{le=\"{}\"}} {}\n", kBucketSeconds.at(bucket),
                        within_bucket_.at(bucket));
  }
  text += fmt::format("{0}_bucket{{le=\"+Inf\"}} {1}\n{0}_sum {2}\n{0}_count {1}\n",
                      "ironctl_call_duration_seconds", timed_calls_, total_seconds_);
  return text +
         single("pool_hits_total", "Calls that got a sandbox which was started ahead.", usage.pool_hits) +
         single("pool_misses_total", "Calls that had to start their own sandbox.", usage.pool_misses) +
         single("calls_running", "Calls that are running.", load.running) +
         single("calls_waiting", "Calls that wait for their turn.", load.waiting) +
         single("connections", "Open HTTP connections.", connections) +
         single("forwarded_total", "Requests that were sent on to another replica.", forwarded) +
         single("refused_tokens_total", "Requests whose token was refused.", refused_tokens_.load()) +
         budget_series(usage);
}

}  // namespace ironctl::http
