#pragma once

#include "cli/command_line.hpp"

// One source file each.
namespace ironctl::cli {

Subcommand doctor_command();
Subcommand exec_command();
Subcommand mcp_serve_command();
Subcommand policy_show_command();
Subcommand spec_command();

}  // namespace ironctl::cli
