mcp_lib = static_library(
  'mcp',
  'call_queue.cpp',
  'connection.cpp',
  'line_splitter.cpp',
  'revision.cpp',
  'sessions.cpp',
  'stdio_server.cpp',
  'tool_definitions.cpp',
  'tools.cpp',
  dependencies: session,
)
mcp = declare_dependency(link_with: mcp_lib, dependencies: session)
