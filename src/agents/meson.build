agents_lib = static_library(
  'agents',
  'catalog.cpp',
  'claude.cpp',
  'codex.cpp',
  'copilot.cpp',
  'editors.cpp',
  'gemini.cpp',
  'home.cpp',
  'installation.cpp',
  'opencode.cpp',
  'preparation.cpp',
  'settings_edit.cpp',
  'setup.cpp',
  dependencies: [clients, egress, workspace, patch_libraries],
  # Nothing here is in a hurry.
  override_options: ['optimization=1'],
)
agents = declare_dependency(link_with: agents_lib, dependencies: [clients, egress, workspace])
