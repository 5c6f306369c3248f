prove_lib = static_library(
  'prove',
  'canaries.cpp',
  'guest_root.cpp',
  'loads.cpp',
  'probe_run.cpp',
  'prove.cpp',
  'secret_hunt.cpp',
  'survey.cpp',
  dependencies: sandbox,
)
prove = declare_dependency(link_with: prove_lib, dependencies: sandbox)

probe_sources = files('probe.cpp', '../base/error.cpp', '../base/fd.cpp', '../base/loopback.cpp')
