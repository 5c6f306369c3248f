runtime_lib = static_library(
  'runtime',
  'cgroup.cpp',
  'cgroup_parent.cpp',
  'diagnosis.cpp',
  'host_filter.cpp',
  'id_map.cpp',
  'limits.cpp',
  'namespaced_process.cpp',
  'process_tree.cpp',
  'quick_boot.cpp',
  'root_layout.cpp',
  'runsc.cpp',
  dependencies: image,
)
runtime = declare_dependency(link_with: runtime_lib, dependencies: image)
