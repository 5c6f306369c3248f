mcp_lib = static_library(
  'mcp',
  'call_queue.cpp',
  'connection.cpp',
  'id_finder.cpp',
  'json_rpc.cpp',
  'line_splitter.cpp',
  'revision.cpp',
  'sandbox_tools.cpp',
  'sessions.cpp',
  'stdio_server.cpp',
  'tool_arguments.cpp',
  'tool_definitions.cpp',
  'tools.cpp',
  dependencies: session,
)
mcp = declare_dependency(link_with: mcp_lib, dependencies: session)
