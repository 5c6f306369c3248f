session_lib = static_library(
  'session',
  'audit.cpp',
  'client.cpp',
  'one_shot.cpp',
  'protocol.cpp',
  'standby.cpp',
  'stopping.cpp',
  'supervisor.cpp',
  dependencies: [sandbox, patch_libraries],
)
session = declare_dependency(link_with: session_lib, dependencies: sandbox)
