#include "session/stopping.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "session/standby.hpp"
#include "session/sweep.hpp"
#include "state/estop.hpp"
#include "state/run_record.hpp"
#include "state/session_dir.hpp"

namespace ironctl {
namespace {

using std::chrono::milliseconds;

// The descriptor is taken first, so that the process that is checked is the one that is signalled.
ProcessHandle signal_if_same(pid_t pid, uint64_t birth, int signal) {
  ProcessHandle process = pid > 1 ? ProcessHandle::open(pid) : ProcessHandle();
  if (!process || birth == 0 || start_time_of(pid) != birth) return {};
  process.signal(signal);
  return process;
}

bool wait_until(const std::function<bool()>& done, milliseconds patience) {
  for (const auto deadline = Clock::now() + patience; !done(); std::this_thread::sleep_for(milliseconds(2))) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

bool all_end(const std::vector<ProcessHandle>& processes, milliseconds patience) {
  const auto has_ended = [](const ProcessHandle& process) { return process.has_ended(); };
  return wait_until([&] { return std::all_of(processes.begin(), processes.end(), has_ended); }, patience);
}

void end_standbys(const std::string& state) {
  const std::vector<ProcessHandle> standbys = find_standbys(state);
  for (const ProcessHandle& standby : standbys) {
    standby.signal(SIGTERM);
    standby.signal(SIGCONT);
  }
  if (all_end(standbys, milliseconds(1500))) return;
  for (const ProcessHandle& standby : standbys) standby.signal(SIGKILL);
  all_end(standbys, milliseconds(1000));
}

// Returns whether the session has a supervisor.
bool signal_supervisor(const SessionDir& dir, int signal) {
  try {
    const SessionRecord record = dir.record();
    return dir.is_running() && signal_if_same(record.supervisor, record.supervisor_birth, signal);
  } catch (const Error& error) {
    // With its sandbox dead it ends by itself.
    log(LogLevel::kDebug, "the supervisor of " + dir.name() + " is not signalled", error);
    return false;
  }
}

// False if a sandbox is still there in the end.
bool end_all(const std::vector<RunRecord>& runs, const std::vector<SessionDir>& sessions) {
  std::vector<ProcessHandle> processes;
  for (const RunRecord& run : runs) {
    ask_to_stop(run.bundle);
    processes.push_back(signal_if_same(run.runsc, run.runsc_birth, SIGKILL));
  }
  const bool ended = all_end(processes, milliseconds(20'000));
  // A frozen supervisor is woken, since it has a last inspection to make, and killed only if it hangs.
  std::vector<SessionDir> supervised;
  std::copy_if(sessions.begin(), sessions.end(), std::back_inserter(supervised),
               [](const SessionDir& dir) { return signal_supervisor(dir, SIGCONT); });
  const auto all_gone = [&] {
    return std::none_of(supervised.begin(), supervised.end(),
                        [](const SessionDir& dir) { return dir.is_running(); });
  };
  if (!wait_until(all_gone, milliseconds(1500))) {
    for (const SessionDir& dir : supervised) signal_supervisor(dir, SIGKILL);
    wait_until(all_gone, milliseconds(1000));
  }
  return ended;
}

}  // namespace

std::vector<std::string> stop_sandbox(const std::string& state, const std::string& name) {
  std::vector<RunRecord> runs = list_runs(state);
  std::erase_if(
      runs, [&](const RunRecord& run) { return name.empty() || (run.name != name && run.session != name); });
  const std::string session = runs.empty() ? name : runs[0].session;
  std::vector<SessionDir> sessions;
  if (runs.empty() || !session.empty()) sessions.push_back(SessionDir::existing(state, session));
  const bool ended = end_all(runs, sessions);
  sweep_leftovers(state);
  if (!ended ||
      !wait_until([&] { return sessions.empty() || !sessions[0].is_running(); }, milliseconds(5000))) {
    throw Error(
        fmt::format("{} has not ended yet: its owner, an MCP server or an exec, is busy or frozen. Try "
                    "again, or end that",
                    name));
  }
  try {
    return runs.empty() || sessions.empty() ? std::vector<std::string>() : sessions[0].record().notes;
  } catch (const Error& error) {
    log(LogLevel::kDebug, name + " has left no notes", error);
    return {};
  }
}

size_t emergency_stop(const std::string& state) {
  std::string failure;
  try {
    set_estop(state);
  } catch (const Error& error) {
    failure = error.what();
  }
  const std::vector<RunRecord> runs = list_runs(state);
  const bool ended = end_all(runs, SessionDir::all(state));
  end_standbys(state);
  sweep_leftovers(state);
  if (!ended)
    throw Error(
        "a sandbox is killed but stuck in the kernel, perhaps on a dead mount. `ironctl ps` shows it");
  if (!failure.empty()) throw Error("all sandboxes were ended, but new ones are not refused: " + failure);
  return runs.size();
}

}  // namespace ironctl
