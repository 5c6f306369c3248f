#pragma once

#include <exception>
#include <string_view>

// The diagnostic log: lines on stderr, which a supervisor points at a file. IRONCTL_LOG names the least
// severe level that is written, and by default nothing is. Messages never hold a variable's value, a token
// or a command's text.
namespace ironctl {

enum class LogLevel { kOff, kError, kWarning, kInfo, kDebug };

// From IRONCTL_LOG, read once. Throws if that names no level.
LogLevel log_level();

// Writes one line, made safe for a terminal. Any thread may call it, and it never throws.
void log(LogLevel level, std::string_view message) noexcept;
// For a handler that carries on: "CONSEQUENCE: CAUSE".
void log(LogLevel level, std::string_view consequence, const std::exception& cause) noexcept;

}  // namespace ironctl
