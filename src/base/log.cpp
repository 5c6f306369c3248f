#include "base/log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::array<std::string_view, 5> kLevelNames{"off", "error", "warn", "info", "debug"};

LogLevel read_log_level() {
  const std::string given = environment_variable("IRONCTL_LOG").value_or("off");
  const std::string name = to_lower(trim(given));
  const auto* found = std::find(kLevelNames.begin(), kLevelNames.end(), name == "warning" ? "warn" : name);
  if (found == kLevelNames.end())
    throw Error(fmt::format("IRONCTL_LOG is {}. Set it to off, error, warn, info or debug", quote(given)));
  return static_cast<LogLevel>(found - kLevelNames.begin());
}

void write_log_line(LogLevel level, std::string_view message, std::string_view cause) noexcept {
  try {
    if (level > log_level()) return;
    timespec now{};
    ::clock_gettime(CLOCK_REALTIME, &now);
    std::tm parts{};
    std::array<char, 32> time{};
    std::strftime(time.data(), time.size(), "%Y-%m-%dT%H:%M:%S", ::gmtime_r(&now.tv_sec, &parts));
    const std::string line =
        fmt::format("{}.{:03}Z ironctl[{}] {}: {}{}{}\n", time.data(), now.tv_nsec / 1'000'000, ::getpid(),
                    kLevelNames.at(static_cast<size_t>(level)), printable(message), cause.empty() ? "" : ": ",
                    printable(cause));
    // One write, so that the lines of several threads and processes stay whole.
    std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
  } catch (const std::exception&) {
    // The log is where this would be reported.
    return;
  }
}

}  // namespace

LogLevel log_level() {
  static const LogLevel kLevel = read_log_level();
  return kLevel;
}

void log(LogLevel level, std::string_view message) noexcept {
  write_log_line(level, message, {});
}

void log(LogLevel level, std::string_view consequence, const std::exception& cause) noexcept {
  write_log_line(level, consequence, cause.what());
}

}  // namespace ironctl
