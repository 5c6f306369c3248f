git_preload = shared_module(
  'git-preload',
  'git_index_memory.cpp',
  'git_preload.cpp',
  include_directories: src,
  cpp_args: ['-U_FORTIFY_SOURCE', '-fno-stack-protector', '-fno-exceptions'],
  link_args: ['-nostdlib', '-s'],
  override_options: ['b_sanitize=none', 'b_coverage=false'],
  gnu_symbol_visibility: 'hidden',
)
git_preload_bytes = custom_target(
  input: git_preload,
  output: 'git_preload.inc',
  command: [find_program(meson.project_source_root() / 'tools/embed-bytes'), '@INPUT@', '@OUTPUT@'],
)

guest_sources = files(
  'activity.cpp',
  'child.cpp',
  'commands.cpp',
  'covers.cpp',
  'delegates.cpp',
  'file_service.cpp',
  'filter.cpp',
  'furnishing.cpp',
  'git_launcher.cpp',
  'identity.cpp',
  'lineage.cpp',
  'main.cpp',
  'network.cpp',
  'open_files.cpp',
  'observe.cpp',
  'redirect.cpp',
  'terminal.cpp',
  'tools/accounts.cpp',
  'tools/delegate.cpp',
  'tools/dispatch.cpp',
  'tools/export_files.cpp',
  'tools/file.cpp',
  'tools/load.cpp',
  'tools/step.cpp',
  'tools/sudo.cpp',
)
guest_sources += wire_sources + base_core_sources + [git_preload_bytes]
