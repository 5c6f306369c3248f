project(
  'ironctl',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'optimization=2',
    'warning_level=2',
    'b_pie=true',
    # Most of a small file's time goes to headers, so each target is compiled as one unit.
    'unity=on',
    'unity_size=100',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  cpp.get_supported_arguments(
    '-Wshadow',
    '-Wformat=2',
    '-Wnon-virtual-dtor',
    '-Wunused-const-variable=1',
    '-Wno-missing-field-initializers',
    # GCC 12 reports overlaps inside std::string that cannot happen (GCC bug 105329).
    '-Wno-restrict',
    '-fstack-protector-strong',
    '-fstack-clash-protection',
    '-fcf-protection=full',
  ),
  '-D_GLIBCXX_ASSERTIONS',
  language: 'cpp',
)
if get_option('optimization') not in ['0', 'plain']
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'cpp')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'cpp')

threads = dependency('threads')
fmt = dependency('fmt')
json = dependency('nlohmann_json')
cli11 = dependency('CLI11')
libseccomp = dependency('libseccomp')
libarchive = dependency('libarchive')
# Static, as one more shared library would slow the start of every command.
libyaml = cpp.find_library('yaml', has_headers: 'yaml.h', static: true)
libcrypto = dependency('libcrypto')
libssl = dependency('libssl', version: '>=3')
libcurl = dependency('libcurl', version: '>=7.77')
microhttpd = dependency('libmicrohttpd', version: '>=0.9.75')
boost = dependency('boost', version: '>=1.74')
# Static, as each shared library adds to every start.
patch_libraries = [dependency('libxxhash', static: true), dependency('libmd', static: true), dependency('zlib', static: true)]
# Not through pkg-config, which would make libm static too.
sqlite = cpp.find_library('sqlite3', has_headers: 'sqlite3.h', static: true)
isal = dependency('libisal')
zstd = dependency('libzstd')

libexec = get_option('libexecdir') / 'ironctl'
embed = find_program('tools/embed-text')

subdir('src')

# Helpers lie beside ironctl in a build directory, and under libexec once installed.
executable('ironctl', 'src/cli/main.cpp', dependencies: cli, install: true)
executable('ironctl-sh', 'src/cli/shell_main.cpp', dependencies: cli, install: true)
executable('ironctl-image', 'src/cli/image_main.cpp', dependencies: image_cli, install: true, install_dir: libexec)
executable('ironctl-http', 'src/cli/http_main.cpp', dependencies: [cli, http], install: true, install_dir: libexec)
executable('ironctl-tls', 'src/egress/tls/main.cpp', dependencies: tls, install: true, install_dir: libexec)
executable(
  'ironctl-guest',
  guest_sources,
  include_directories: src,
  # It must run in any image, so it brings its own libc.
  link_args: ['-static-pie', '-s'],
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: libexec,
)
executable(
  'ironctl-probe',
  probe_sources,
  include_directories: src,
  dependencies: threads,
  link_args: ['-static-pie', '-s'],
  override_options: ['b_sanitize=none'],
  install: true,
  install_dir: libexec,
)
custom_target(
  'builtin-image',
  output: ['builtin.tar', 'builtin.sha256'],
  command: [find_program('tools/make-builtin-layer'), meson.project_source_root() / 'rootfs', find_program(get_option('busybox')).full_path(), '@OUTPUT@'],
  depend_files: files('rootfs/etc/group', 'rootfs/etc/host.conf', 'rootfs/etc/os-release', 'rootfs/etc/passwd'),
  build_by_default: true,
  install: true,
  install_dir: libexec,
)

install_data('docs/openapi.json', 'docs/policy.schema.json')
subdir('man')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
