copy_lib = static_library(
  'copy',
  'apply.cpp',
  'bare_repository.cpp',
  'commits.cpp',
  'index_times.cpp',
  'make_copy.cpp',
  'patch.cpp',
  'private_copy.cpp',
  'prune.cpp',
  'sync.cpp',
  'thin_copy.cpp',
  dependencies: [checkpoint, patch_libraries],
)
copy = declare_dependency(link_with: copy_lib, dependencies: checkpoint)
