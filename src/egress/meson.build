egress_lib = static_library(
  'egress',
  'carry.cpp',
  'conversation.cpp',
  'gateway.cpp',
  'grants.cpp',
  'guest_network.cpp',
  'http_message.cpp',
  'inflater.cpp',
  'inspection.cpp',
  'interception.cpp',
  'names.cpp',
  'proxy_connection.cpp',
  'proxy_context.cpp',
  'published_ports.cpp',
  'rules.cpp',
  'scrubber.cpp',
  'sockets.cpp',
  'ssh_agent.cpp',
  'traffic.cpp',
  'trust.cpp',
  dependencies: [policy, wire, boost, patch_libraries],
)
egress = declare_dependency(link_with: egress_lib, dependencies: [policy, wire])

subdir('tls')
