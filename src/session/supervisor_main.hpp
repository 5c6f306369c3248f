#pragma once

#include <string_view>

namespace ironctl {

// The argv[0] by which a program knows that it is to call run_supervisor().
constexpr std::string_view kSupervisorName = "ironctl-supervisor";

// The whole life of a process that a SupervisorHandle has started. Returns its exit code.
int run_supervisor();

}  // namespace ironctl
