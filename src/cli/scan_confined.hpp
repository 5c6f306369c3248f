#pragma once

#include "scan/sources/sources.hpp"

namespace ironctl::cli {

// Through `ironctl exec`, in a fresh sandbox on the host's /usr. No policy file applies, so none can widen
// it.
ProgramOutput run_confined(const scan::ConfinedRun& run);

}  // namespace ironctl::cli
