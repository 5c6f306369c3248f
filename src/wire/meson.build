wire_sources = files('link.cpp', 'channel.cpp', 'codec.cpp', 'tree_stream.cpp', 'tree_transfer.cpp')
wire = declare_dependency(link_with: static_library('wire', wire_sources, dependencies: base), dependencies: base)
