guest_sources = files(
  'child.cpp',
  'commands.cpp',
  'filter.cpp',
  'identity.cpp',
  'lineage.cpp',
  'main.cpp',
  'network.cpp',
  'observe.cpp',
)
guest_sources += wire_sources + base_core_sources
