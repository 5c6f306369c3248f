egress_lib = static_library(
  'egress',
  'gateway.cpp',
  'http_request.cpp',
  'proxy_connection.cpp',
  'rules.cpp',
  'sockets.cpp',
  dependencies: [policy, wire, boost],
)
egress = declare_dependency(link_with: egress_lib, dependencies: [policy, wire])
