gtest = [dependency('gtest', main: true), dependency('gmock')]

unit_tests = executable(
  'unit-tests',
  'unit/base_test.cpp',
  'unit/build_test.cpp',
  'unit/cgroup_test.cpp',
  'unit/checkpoint_test.cpp',
  'unit/concurrency_test.cpp',
  'unit/conversation_test.cpp',
  'unit/covers_test.cpp',
  'unit/diagnosis_test.cpp',
  'unit/dockerfile_test.cpp',
  'unit/egress_test.cpp',
  'unit/image_test.cpp',
  'unit/policy_test.cpp',
  'unit/path_test.cpp',
  'unit/plan_test.cpp',
  'unit/process_test.cpp',
  'unit/runtime_test.cpp',
  'unit/sandbox_test.cpp',
  'unit/service_test.cpp',
  'unit/sharing_test.cpp',
  'unit/supervisor_test.cpp',
  'unit/scan_test.cpp',
  'unit/tools_test.cpp',
  'unit/wire_test.cpp',
  cpp_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  dependencies: [gtest, builder, http, scan, transfer],
  # Tests are many and small, and optimising them would only slow the build.
  override_options: ['optimization=plain'],
)
test('unit', unit_tests, protocol: 'gtest')

executable(
  'probe',
  'payloads/probe.cpp',
  dependencies: threads,
  link_args: ['-static-pie', '-s'],
  override_options: ['b_sanitize=none'],
)

subdir('fuzz')
