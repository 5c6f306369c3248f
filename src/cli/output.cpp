#include "cli/output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"

namespace ironctl::cli {

void print(std::string_view text) {
  try {
    write_all(STDOUT_FILENO, text, "to stdout");
  } catch (const Error& error) {
    // The reader has seen enough, as `head` does.
    if (error.code() != EPIPE) throw;
  }
}

void print_json(const Json& value) {
  print(dump_json(value, ::isatty(STDOUT_FILENO) != 0 ? 2 : -1) + "\n");
}

void print_to_stderr(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void remark(std::string_view message) {
  print_to_stderr(fmt::format("ironctl: {}\n", printable(message)));
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) text += fmt::format("{:<{}}", printable(row[i]), widths[i] + 2);
    text.erase(text.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

}  // namespace ironctl::cli
