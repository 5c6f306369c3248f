seccomp_profiles = []
foreach name : ['default', 'marketplace']
  seccomp_profiles += custom_target(
    input: meson.project_source_root() / 'profiles/seccomp' / name + '.json',
    output: 'seccomp_' + name + '.inc',
    command: [embed, '@INPUT@', '@OUTPUT@'],
  )
endforeach

policy_lib = static_library(
  'policy',
  'caller.cpp',
  'host_rule.cpp',
  'paths.cpp',
  'policy_file.cpp',
  'presets.cpp',
  'resolve.cpp',
  'saved_hosts.cpp',
  'search_path.cpp',
  'seccomp.cpp',
  'secret.cpp',
  'settings.cpp',
  'url_rule.cpp',
  seccomp_profiles,
  dependencies: [base, libseccomp],
)
policy = declare_dependency(link_with: policy_lib, dependencies: base)
