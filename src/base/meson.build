# The guest compiles these too, so they use no library but the standard one.
base_core_sources = files('call_filter.cpp', 'error.cpp', 'fd.cpp', 'loopback.cpp', 'poller.cpp', 'signals.cpp')

base_lib = static_library(
  'base',
  base_core_sources,
  'dockerfile.cpp',
  'dockerfile_words.cpp',
  'file_stamps.cpp',
  'files.cpp',
  'json.cpp',
  'locations.cpp',
  'log.cpp',
  'mount_table.cpp',
  'owned_dir.cpp',
  'path.cpp',
  'process.cpp',
  'process_handle.cpp',
  'relay.cpp',
  'root_dir.cpp',
  'spawn.cpp',
  'text.cpp',
  'units.cpp',
  'work_thread.cpp',
  cpp_args: [
    '-DIRONCTL_VERSION="@0@"'.format(meson.project_version()),
    '-DIRONCTL_LIBEXEC="@0@"'.format(libexec),
  ],
  include_directories: src,
  dependencies: [fmt, json, threads],
)
base = declare_dependency(link_with: base_lib, include_directories: src, dependencies: [fmt, json, threads])

url_lib = static_library('url', 'url.cpp', dependencies: [base, libcurl])
url = declare_dependency(link_with: url_lib, dependencies: base)
