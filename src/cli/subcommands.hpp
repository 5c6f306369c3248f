#pragma once

#include "cli/command_line.hpp"

namespace ironctl::cli {

Subcommand agent_shell_command();
Subcommand allow_command();
Subcommand cp_command();
Subcommand doctor_command();
Subcommand exec_command();
Subcommand mcp_install_command();
Subcommand mcp_serve_command();
Subcommand mcp_uninstall_command();
Subcommand policy_show_command();
Subcommand run_command();
Subcommand scan_command();
Subcommand setup_command();
Subcommand spec_command();

Subcommand quarantine_ls_command();
Subcommand quarantine_restore_command();
Subcommand quarantine_rm_command();

Subcommand start_command();
Subcommand stop_command();
Subcommand rm_command();
Subcommand estop_command();
Subcommand ps_command();
Subcommand stats_command();
Subcommand logs_command();
Subcommand diff_command();
Subcommand apply_command();
Subcommand sync_command();
Subcommand checkpoints_command();
Subcommand undo_command();
Subcommand prune_command();

}  // namespace ironctl::cli
