workspace_lib = static_library(
  'workspace',
  'deny_matcher.cpp',
  'directory_watch.cpp',
  'git.cpp',
  'guard.cpp',
  'hook_directories.cpp',
  'host_git.cpp',
  'host_view.cpp',
  'package_cache.cpp',
  'protected_paths.cpp',
  'tree_copy.cpp',
  dependencies: [policy, wire, patch_libraries],
)
workspace = declare_dependency(link_with: workspace_lib, dependencies: policy)
