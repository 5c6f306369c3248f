command_line_lib = static_library('command_line', 'command_line.cpp', 'completion.cpp', 'output.cpp', dependencies: [base, cli11])

policy_flags_lib = static_library('policy_flags', 'policy_flags.cpp', dependencies: runtime)

cli_lib = static_library(
  'cli',
  'agent_shell.cpp',
  'allow.cpp',
  'cp.cpp',
  'doctor.cpp',
  'edit_output.cpp',
  'exec.cpp',
  'foreground.cpp',
  'logs.cpp',
  'mcp_install.cpp',
  'mcp_serve.cpp',
  'policy_show.cpp',
  'ps.cpp',
  'quarantine.cpp',
  'resume.cpp',
  'review.cpp',
  'run.cpp',
  'run_review.cpp',
  'scan.cpp',
  'scan_confined.cpp',
  'scan_targets.cpp',
  'setup.cpp',
  'spec.cpp',
  'start.cpp',
  'stop.cpp',
  'terminal.cpp',
  'undo.cpp',
  link_with: [command_line_lib, policy_flags_lib],
  dependencies: [agents, clients, mcp, prove, scan],
)
cli = declare_dependency(link_with: cli_lib, dependencies: [agents, clients, mcp, prove, scan])

image_cli = declare_dependency(
  link_with: [command_line_lib, policy_flags_lib],
  sources: files('image_build.cpp', 'progress_bar.cpp'),
  dependencies: builder,
)
