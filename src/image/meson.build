# What every run needs: finding an image that is in the store.
image_lib = static_library(
  'image',
  'catalog.cpp',
  'host_image.cpp',
  'image.cpp',
  'platform.cpp',
  'reference.cpp',
  'store.cpp',
  dependencies: policy,
)
image = declare_dependency(link_with: image_lib, dependencies: policy)

# What puts images there. Its libraries are slow to load, so only ironctl-image links it.
unpack_lib = static_library(
  'unpack',
  'unpack/bundled.cpp',
  'unpack/decompress.cpp',
  'unpack/digest.cpp',
  'unpack/furnish.cpp',
  'unpack/package_manager.cpp',
  'unpack/package_settings.cpp',
  'unpack/read_ahead.cpp',
  'unpack/rootfs_builder.cpp',
  'unpack/source.cpp',
  'unpack/tar_reader.cpp',
  dependencies: [image, libarchive, libcrypto, isal, zstd, patch_libraries],
)
unpack = declare_dependency(link_with: unpack_lib, dependencies: image)

transfer_lib = static_library(
  'transfer',
  'transfer/bundle.cpp',
  'transfer/credentials.cpp',
  'transfer/export.cpp',
  'transfer/http.cpp',
  'transfer/import.cpp',
  'transfer/installer.cpp',
  'transfer/manifest.cpp',
  'transfer/pull.cpp',
  'transfer/registry.cpp',
  'transfer/tar_writer.cpp',
  dependencies: [unpack, url, libarchive, libcrypto, libcurl],
)
transfer = declare_dependency(link_with: transfer_lib, dependencies: unpack)
