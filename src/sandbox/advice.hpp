#pragma once

#include "sandbox/command.hpp"

// Notes for where a command fails, or differs from the host, because of what its sandbox is not shown.
namespace ironctl {

// For a line of a command's output.
std::optional<std::string> advice_on_complaint(const SandboxPlan& plan, const Caller& caller,
                                               std::string_view line);

// For the differences that no program would complain of. `lost_git_settings` is UserGitSettings::lost.
std::vector<std::string> advice_on_command(const SandboxPlan& plan, const Command& command,
                                           const std::vector<std::string>& lost_git_settings);

// The program that a shell, env or the init says it cannot find. Empty if the line says no such thing.
std::string missing_program(std::string_view line);

}  // namespace ironctl
