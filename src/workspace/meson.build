workspace_lib = static_library(
  'workspace',
  'deny_matcher.cpp',
  'folder_watch.cpp',
  'git.cpp',
  'guard.cpp',
  'host_view.cpp',
  'protected_paths.cpp',
  'tree_copy.cpp',
  dependencies: policy,
)
workspace = declare_dependency(link_with: workspace_lib, dependencies: policy)
