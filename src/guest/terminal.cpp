#include "guest/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.hpp"

namespace ironctl::guest {

bool replace_broken_dev_tty() {
  // One that works says ENXIO, as the init has no terminal.
  if (Fd(::open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC)) || errno == ENXIO) return false;
  ::unlink("/dev/tty");
  return ::symlink(("/proc/self/fd/" + std::to_string(kTerminalDescriptor)).c_str(), "/dev/tty") == 0;
}

Terminal::Terminal(const wire::TerminalSize& size)
    : master_(check(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal")) {
  check(::unlockpt(master_.get()), "unlock the terminal");
  set_nonblocking(master_);
  resize(size);
}

Fd Terminal::open_replica() const {
  return Fd(check(::open(::ptsname(master_.get()), O_RDWR | O_NOCTTY | O_CLOEXEC), "open the terminal"));
}

void Terminal::resize(const wire::TerminalSize& size) const {
  const winsize window{size.rows, size.columns, 0, 0};
  ::ioctl(master_.get(), TIOCSWINSZ, &window);
}

void Terminal::watch(Poller& poller) {
  if (!typed_.empty()) {
    poller.on_writable(master_.get(), [this] { type_keys(); });
  } else if (keys_.read) {
    poller.on_readable(keys_.read.get(), [this] { read_keys(); });
  }
}

void Terminal::read_keys() {
  std::array<char, 4096> buffer{};
  const ssize_t count = ::read(keys_.read.get(), buffer.data(), buffer.size());
  if (count <= 0) return keys_.read.reset();
  typed_.assign(buffer.data(), count);
  type_keys();
}

void Terminal::type_keys() {
  match_signal_keys_to_mode();
  const ssize_t count = ::write(master_.get(), typed_.data(), typed_.size());
  if (count >= 0 || errno != EAGAIN) typed_.erase(0, count < 0 ? typed_.size() : count);
}

// gVisor turns Ctrl-C, Ctrl-\ and Ctrl-Z into signals even for a program that has asked to read them as keys.
// So such a key is set aside before it is typed. It is put back only when it is next typed with signals on:
// doing that at once would race with a program that answers the key by changing the mode.
void Terminal::match_signal_keys_to_mode() {
  constexpr cc_t kNeverTyped = 0xff;  // in UTF-8
  constexpr std::array kSignalKeys{VINTR, VQUIT, VSUSP};
  termios mode{};
  if (::tcgetattr(master_.get(), &mode) < 0) return;
  const bool signals = (mode.c_lflag & ISIG) != 0;
  bool changed = false;
  for (size_t i = 0; i < kSignalKeys.size(); ++i) {
    cc_t& key = mode.c_cc[kSignalKeys.at(i)];
    const bool is_aside = key == kNeverTyped;
    if (is_aside != signals ||
        typed_.find(static_cast<char>(is_aside ? set_aside_.at(i) : key)) == std::string::npos)
      continue;
    if (!is_aside) set_aside_.at(i) = key;
    key = is_aside ? set_aside_.at(i) : kNeverTyped;
    changed = true;
  }
  if (changed) ::tcsetattr(master_.get(), TCSANOW, &mode);
}

}  // namespace ironctl::guest
