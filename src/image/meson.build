# What every run needs: finding an image that is in the store.
image_lib = static_library('image', 'image.cpp', 'store.cpp', dependencies: policy)
image = declare_dependency(link_with: image_lib, dependencies: policy)

# What puts images there. Its libraries are slow to load, so only ironctl-image links it.
unpack_lib = static_library(
  'unpack',
  'unpack/builtin.cpp',
  'unpack/digest.cpp',
  'unpack/furnish.cpp',
  'unpack/rootfs_builder.cpp',
  'unpack/source.cpp',
  'unpack/tar_reader.cpp',
  dependencies: [image, libarchive, libcrypto],
)
unpack = declare_dependency(link_with: unpack_lib, dependencies: image)
