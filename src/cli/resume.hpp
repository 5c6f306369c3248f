#pragma once

#include "cli/command_line.hpp"
#include "state/session_dir.hpp"

// Starting a named session, which may have run before. The arguments are its policy flags alone.
namespace ironctl::cli {

// With no policy flags, a stopped session gets those that it had. Its copy decides the workspace.
Arguments resumed_arguments(Arguments arguments, const SessionRecord& old, bool has_copy);
// Throws if the policy does not fit the copy that it has.
SessionRecord record_for_start(const Policy& policy, const Arguments& arguments, const SessionDir& dir,
                               const std::optional<SessionRecord>& old);

}  // namespace ironctl::cli
