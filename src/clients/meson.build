# Used from its headers, as one more shared library would slow the start of every command.
tomlplusplus = dependency('tomlplusplus').partial_dependency(includes: true)

clients_lib = static_library(
  'clients',
  'catalog.cpp',
  'entry.cpp',
  'launch.cpp',
  'settings_file.cpp',
  'syntax/document.cpp',
  'syntax/json.cpp',
  'syntax/removal.cpp',
  'syntax/toml.cpp',
  'syntax/yaml.cpp',
  dependencies: [image, policy, libyaml, tomlplusplus],
  # Nothing here is in a hurry, and the parsers are slow to compile.
  override_options: ['optimization=1'],
)
clients = declare_dependency(link_with: clients_lib, dependencies: [image, policy])
