builder_lib = static_library(
  'builder',
  'commit.cpp',
  'context.cpp',
  'devcontainer.cpp',
  'draft.cpp',
  'features.cpp',
  'instructions.cpp',
  'layer.cpp',
  'recipe.cpp',
  'stage.cpp',
  dependencies: [session, transfer, libarchive, libcrypto],
)
builder = declare_dependency(link_with: builder_lib, dependencies: [session, transfer])
