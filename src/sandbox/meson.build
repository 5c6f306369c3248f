sandbox_lib = static_library(
  'sandbox',
  'booting_sandbox.cpp',
  'capture.cpp',
  'command.cpp',
  'containment.cpp',
  'demand.cpp',
  'factory.cpp',
  'plan.cpp',
  'pool.cpp',
  'process.cpp',
  'result.cpp',
  'runsc_container.cpp',
  'sandbox.cpp',
  'spec.cpp',
  dependencies: [egress, state],
)
sandbox = declare_dependency(link_with: sandbox_lib, dependencies: [egress, state])
