#include "session/sweep.hpp"

#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "session/audit.hpp"
#include "state/run_dir.hpp"
#include "state/session_dir.hpp"

namespace ironctl {

void sweep_leftovers(const std::string& state) {
  try {
    sweep_owned_dirs(StateDir(state).standbys());
    sweep_run_dirs(state, [&](const std::string& bundle) { salvage_audit_drafts(state, bundle); });
    for (const SessionDir& session : SessionDir::all(state)) session.remove_if_abandoned();
  } catch (const std::exception& error) {
    // A command that needs the directory will say what is wrong with it.
    log(LogLevel::kWarning, "leftovers were not swept", error);
  }
}

}  // namespace ironctl
