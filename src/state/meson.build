state_lib = static_library(
  'state',
  'estop.cpp',
  'rotating_log.cpp',
  'run_dir.cpp',
  'run_record.cpp',
  'session_dir.cpp',
  'workspace_use.cpp',
  dependencies: [runtime, copy],
)
state = declare_dependency(link_with: state_lib, dependencies: [runtime, copy])
