sandbox_lib = static_library(
  'sandbox',
  'capture.cpp',
  'command.cpp',
  'containment.cpp',
  'demand.cpp',
  'execution.cpp',
  'factory.cpp',
  'pool.cpp',
  'result.cpp',
  'sandbox.cpp',
  'shell_trust.cpp',
  'spec.cpp',
  dependencies: [egress, state],
)
sandbox = declare_dependency(link_with: sandbox_lib, dependencies: [egress, state])
