session_lib = static_library(
  'session',
  'audit.cpp',
  'client.cpp',
  'one_shot.cpp',
  'rotating_log.cpp',
  'session_dir.cpp',
  'stopping.cpp',
  'supervisor.cpp',
  dependencies: sandbox,
)
session = declare_dependency(link_with: session_lib, dependencies: sandbox)
