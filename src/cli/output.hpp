#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace ironctl::cli {

void print(std::string_view text);
void print_json(const Json& value);
// Neither throws, as there would be nowhere to report it.
void print_to_stderr(std::string_view text);
// A line of ironctl's own on stderr, made safe for a terminal.
void remark(std::string_view message);

// Aligned columns. Each cell is made safe for a terminal.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace ironctl::cli
