#pragma once

#include <functional>

#include "scan/input/node.hpp"

namespace ironctl::scan {

// Documents are handed over one by one, so that a long stream need not fit in memory as a tree.
using DocumentSink = std::function<void(const NodePtr&)>;

// A file that the user named, which may be a pipe, or "-" for stdin.
std::string read_input(const std::string& path);
// A file that an input leads to. It must be a regular one, since a pipe could block for ever.
std::string read_regular_file(const std::string& path);
// What messages call that path.
std::string input_name(const std::string& path);

// YAML or JSON, in any encoding that editors use. Empty documents are skipped.
void read_documents(std::string_view bytes, const std::string& name, const DocumentSink& sink);
void read_yaml(std::string_view text, const std::string& name, const DocumentSink& sink);
NodePtr read_json(std::string_view text, const std::string& name);
// Null on a syntax error. A duplicate key or a passed limit still throws.
NodePtr try_read_json(std::string_view text, const std::string& name);

}  // namespace ironctl::scan
