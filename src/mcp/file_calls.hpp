#pragma once

#include "mcp/tools.hpp"

namespace ironctl::mcp {

// What a call of a tool for files asks of a session's FileTool, and how what that prints is answered.
struct FileCall {
  std::string session;
  std::vector<std::string> words;
  std::string input;
  std::function<void(const std::string& printed, const CallContext&)> answer;
};

// Nothing for another tool. Throws for bad arguments.
std::optional<FileCall> read_file_call(std::string_view tool, const Json& arguments);

}  // namespace ironctl::mcp
