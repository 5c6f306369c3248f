#pragma once

#include <vector>

#include "mcp/tool_definitions.hpp"

// Each of these throws an Error that tells the model how to mend its call.
namespace ironctl::mcp {

struct ExecArguments {
  std::string script;
  std::string image;
  std::string input;
  std::string session;
  std::optional<std::chrono::milliseconds> timeout;
  std::string cwd;
};

// An argument that was ignored could let the model believe in a setting that it does not have.
void require_known_arguments(const Json& arguments, const std::vector<std::string>& known);
std::string text_argument(const Json& arguments, std::string_view name);
ExecArguments read_exec_arguments(const Json& arguments, const Timeouts& timeouts);

}  // namespace ironctl::mcp
