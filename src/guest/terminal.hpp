#pragma once

#include "base/fd.hpp"
#include "base/poller.hpp"
#include "wire/messages.hpp"

namespace ironctl::guest {

// Where /dev/tty leads once it has been replaced. It is so high that no program has a file of its own there.
constexpr int kTerminalDescriptor = 16383;

// Older gVisor has a /dev/tty that never opens. This puts a link to kTerminalDescriptor in its place, and
// returns whether it did. Call it as uid 0.
bool replace_broken_dev_tty();

// The init's end of one command's terminal.
class Terminal {
 public:
  explicit Terminal(const wire::TerminalSize& size);

  // The command's end. The screen reads as ended for as long as nobody has one open.
  [[nodiscard]] Fd open_replica() const;
  // Yields what the command prints.
  [[nodiscard]] Fd screen() const { return duplicate(master_.get()); }
  // Takes what the user types. Once only.
  [[nodiscard]] Fd take_keyboard() { return std::move(keys_.write); }

  void resize(const wire::TerminalSize& size) const;
  void watch(Poller& poller);

 private:
  void read_keys();
  void type_keys();
  void match_signal_keys_to_mode();

  Fd master_;
  Pipe keys_ = make_pipe();
  std::string typed_;
  // The keys that interrupt, quit and suspend, while they are set aside.
  std::array<unsigned char, 3> set_aside_{};
};

}  // namespace ironctl::guest
