// The commands that show sandboxes: ps and stats.

#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/poller.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "runtime/process_tree.hpp"
#include "state/estop.hpp"
#include "state/run_record.hpp"
#include "state/session_dir.hpp"

namespace ironctl::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

const std::string& name_of(const RunRecord& run) {
  return run.session.empty() ? run.name : run.session;
}

std::vector<RunRecord> live_runs(const std::string& state) {
  std::vector<RunRecord> runs = list_runs(state);
  std::erase_if(runs, [](const RunRecord& run) { return start_time_of(run.runsc) != run.runsc_birth; });
  return runs;
}

std::string describe_age(int64_t seconds) {
  if (seconds < 60) return fmt::format("{}s", seconds);
  return seconds < 3600 ? fmt::format("{}m{:02}s", seconds / 60, seconds % 60)
                        : fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

// Null for one that its owner, or the next sweep, will remove.
Json describe_idle(const SessionDir& dir) {
  Json entry{{"name", dir.name()},
             {"state", !dir.is_running()                ? "stopped"
                       : exists(dir.path() + "/socket") ? "stopping"
                                                        : "starting"},
             {"health", "-"},
             {"image", "-"},
             {"profile", "-"},
             {"uptime_seconds", 0}};
  try {
    if (dir.is_running() && !dir.has_record()) return entry;
    const SessionRecord record = dir.record();
    const bool died = record.is_shared() && record.ended != kEndedOnRequest;
    if (record.transient && (dir.is_running() || (!dir.has_copy() && !died))) return nullptr;
    entry.update({{"image", record.image}, {"profile", record.profile}, {"reason", record.reason}});
    if (!dir.is_running() && record.ended != kEndedOnRequest)
      entry["health"] = record.ended.empty() ? "killed" : record.ended;
  } catch (const Error& error) {
    entry.update({{"health", "damaged"}, {"reason", error.what()}});
  }
  return entry;
}

int run_ps(const Arguments& arguments) {
  const std::string state = Locations::from_environment().state;
  Json list = Json::array();
  std::set<std::string> live;
  for (const RunRecord& run : live_runs(state)) {
    live.insert(run.session);
    const bool answers = run.processes && status_of_process(run.owner).state != 'T';
    list.push_back({{"name", name_of(run)},
                    {"state", run.busy              ? "running"
                              : run.session.empty() ? "warm"
                                                    : "starting"},
                    {"health", answers ? "healthy" : "unresponsive"},
                    {"image", run.image},
                    {"profile", run.profile},
                    {"uptime_seconds", std::time(nullptr) - run.started},
                    {"ready", run.ready},
                    {"sandbox", run.name},
                    {"owner_pid", run.owner}});
  }
  for (const SessionDir& dir : SessionDir::all(state)) {
    if (Json entry = live.contains(dir.name()) ? Json() : describe_idle(dir); !entry.is_null())
      list.push_back(std::move(entry));
  }
  Rows rows{{"NAME", "STATE", "HEALTH", "IMAGE", "PROFILE", "UPTIME"}};
  for (const Json& entry : list) {
    rows.push_back({entry["name"], entry["state"], entry["health"], entry["image"], entry["profile"],
                    entry.contains("sandbox") ? describe_age(entry["uptime_seconds"]) : "-"});
  }
  arguments.has("--json") ? print_json(list) : print(format_table(rows));
  if (is_estop_set(state)) remark("the emergency stop is on. `ironctl estop --clear` lifts it");
  return 0;
}

uint64_t memory_of(const RunRecord& run) {
  try {
    return MemoryGauge(run.runsc).bytes();
  } catch (const Error& error) {
    log(LogLevel::kDebug, run.name + " is booting or has just ended", error);
    return 0;
  }
}

Json measure(const std::string& state, const std::optional<std::string>& name,
             std::chrono::milliseconds period) {
  std::map<std::string, uint64_t> ticks_before;
  for (const RunRecord& run : live_runs(state)) ticks_before[run.name] = cpu_ticks_of_tree(run.runsc);
  const auto started = Clock::now();
  std::this_thread::sleep_for(period);
  Json list = Json::array();
  for (const RunRecord& run : live_runs(state)) {
    if ((name && name != run.name && name != name_of(run)) || !ticks_before.contains(run.name)) continue;
    const uint64_t ticks =
        std::max(cpu_ticks_of_tree(run.runsc), ticks_before[run.name]) - ticks_before[run.name];
    const double cores = static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK)) /
                         std::chrono::duration<double>(Clock::now() - started).count();
    list.push_back({{"name", name_of(run)},
                    {"cpu_percent", std::round(cores / run.cpus * 100)},
                    {"cpus", run.cpus},
                    {"memory_bytes", memory_of(run)},
                    {"memory_limit", run.memory},
                    {"processes", run.processes ? Json(*run.processes) : Json()}});
  }
  if (name && list.empty())
    throw Error(fmt::format("{} is not running. `ironctl ps` lists what there is", quote(*name)));
  return list;
}

int run_stats(const Arguments& arguments) {
  const bool refresh = ::isatty(STDOUT_FILENO) != 0 && !arguments.has("--json");
  size_t drawn = 0;
  do {
    const Json list = measure(Locations::from_environment().state, arguments.value("NAME"),
                              std::chrono::milliseconds(drawn == 0 ? 500 : 1000));
    if (arguments.has("--json")) return print_json(list), 0;
    Rows rows{{"NAME", "CPU", "MEMORY", "PROCESSES"}};
    for (const Json& entry : list) {
      rows.push_back(
          {entry["name"],
           fmt::format("{}% of {}", entry["cpu_percent"].get<double>(), entry["cpus"].get<double>()),
           describe_size(entry["memory_bytes"]) + " of " + describe_size(entry["memory_limit"]),
           entry["processes"].is_null() ? "?" : entry["processes"].dump()});
    }
    print((drawn == 0 ? "" : fmt::format("\x1b[{}A\x1b[J", drawn)) + format_table(rows));
    drawn = rows.size();
  } while (refresh);
  return 0;
}

}  // namespace

Subcommand ps_command() {
  return {"ps", "List live and stopped sandboxes", {{"--json", "", "Print JSON"}}, run_ps};
}

Subcommand stats_command() {
  return {"stats",
          "Show what sandboxes use",
          {{"NAME", "", "Only this one"}, {"--json", "", "Print JSON"}},
          run_stats};
}

}  // namespace ironctl::cli
