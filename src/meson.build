src = include_directories('.')

# Each folder is a static library that uses only those above it.
subdir('base')
subdir('policy')
subdir('image')
subdir('wire')
subdir('guest')
subdir('egress')
subdir('workspace')
subdir('sandbox')
subdir('session')
subdir('mcp')
subdir('cli')
