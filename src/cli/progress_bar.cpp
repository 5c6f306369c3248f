#include "cli/progress_bar.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <utility>

#include "base/locations.hpp"
#include "base/units.hpp"
#include "cli/output.hpp"

namespace ironctl::cli {

ProgressBar::ProgressBar()
    : enabled_(::isatty(STDERR_FILENO) != 0 && environment_variable("TERM") != "dumb") {}

void ProgressBar::show(std::string_view what, uint64_t done, uint64_t total) {
  if (!enabled_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + std::chrono::milliseconds(100);
  std::string line = fmt::format("{} {}", what, describe_size(done));
  if (total > 0) {
    constexpr size_t kCells = 24;
    const uint64_t percent = std::min(done, total) * 100 / total;
    line = fmt::format("{} [{:<{}}] {:3}% of {}", what, std::string(percent * kCells / 100, '='), kCells,
                       percent, describe_size(total));
  }
  // A line that wrapped could not be drawn over.
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1)
    line.resize(std::min<size_t>(line.size(), size.ws_col - 1));
  print_to_stderr("\r" + line + "\x1b[K");
  drawn_ = true;
}

void ProgressBar::wipe() {
  if (std::exchange(drawn_, false)) print_to_stderr("\r\x1b[K");
}

}  // namespace ironctl::cli
