session_lib = static_library(
  'session',
  'audit.cpp',
  'client.cpp',
  'identity.cpp',
  'launcher.cpp',
  'one_shot.cpp',
  'protocol.cpp',
  'saved_root.cpp',
  'session.cpp',
  'shared.cpp',
  'standby.cpp',
  'stopping.cpp',
  'supervisor.cpp',
  'supervisor_main.cpp',
  'sweep.cpp',
  dependencies: [sandbox, patch_libraries],
)
session = declare_dependency(link_with: session_lib, dependencies: sandbox)
