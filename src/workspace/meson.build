workspace_lib = static_library(
  'workspace',
  'copy/apply.cpp',
  'copy/baseline.cpp',
  'copy/changes.cpp',
  'copy/line_diff.cpp',
  'copy/make_copy.cpp',
  'copy/patch.cpp',
  'copy/tree_access.cpp',
  'deny_matcher.cpp',
  'folder_watch.cpp',
  'git.cpp',
  'guard.cpp',
  'host_view.cpp',
  'protected_paths.cpp',
  'tree_copy.cpp',
  dependencies: [policy, wire, patch_libraries],
)
workspace = declare_dependency(link_with: workspace_lib, dependencies: policy)
