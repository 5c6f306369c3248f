#pragma once

#include <termios.h>

#include <optional>

#include "wire/messages.hpp"

namespace ironctl::cli {

// 24 by 80 if there is no terminal to ask.
wire::TerminalSize terminal_size();

// While it lives, every key typed on stdin's terminal, if it has one, reaches the program unread.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

 private:
  std::optional<termios> before_;
};

// Stops this job as Ctrl-Z would, and returns when the shell takes it up again. With no job control it
// returns at once.
void suspend_job();

}  // namespace ironctl::cli
