#pragma once

#include "scan/sources/workloads.hpp"

namespace ironctl::scan {

// App Runner has no setting that the grade depends on, so a name is all that it takes.
void add_app_runner_service(std::string name, const Place& place, Workloads& found);

}  // namespace ironctl::scan
