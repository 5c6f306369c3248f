tls_lib = static_library(
  'tls',
  'authority.cpp',
  'intercepted.cpp',
  'tls_end.cpp',
  'vault.cpp',
  dependencies: [egress, libssl, libcrypto],
)
tls = declare_dependency(link_with: tls_lib, dependencies: [egress, libssl, libcrypto])
