#include "cli/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>

namespace ironctl::cli {

wire::TerminalSize terminal_size() {
  for (int fd = 0; fd < 3; ++fd) {
    if (winsize size{}; ::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0)
      return {size.ws_row, size.ws_col};
  }
  return {24, 80};
}

RawTerminal::RawTerminal() {
  termios mode{};
  if (::tcgetattr(STDIN_FILENO, &mode) < 0) return;
  before_ = mode;
  ::cfmakeraw(&mode);
  ::tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

RawTerminal::~RawTerminal() {
  if (before_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*before_);
}

void suspend_job() {
  const auto before = std::signal(SIGTSTP, SIG_DFL);
  ::kill(0, SIGTSTP);
  // After `bg`, this stops it again until it may have the terminal.
  const auto background = std::signal(SIGTTOU, SIG_DFL);
  ::tcdrain(STDIN_FILENO);
  std::signal(SIGTTOU, background);
  std::signal(SIGTSTP, before);
}

}  // namespace ironctl::cli
