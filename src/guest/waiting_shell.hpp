#pragma once

#include <sys/stat.h>

#include <array>

#include "base/fd.hpp"
#include "wire/messages.hpp"

namespace ironctl::guest {

// A shell that is started before its script is known, since starting it is most of a short command's time.
//
// It is a login shell whose `-c` string is one word, and whose .profile is a FIFO. That profile makes the
// word an alias of the script. So the shell parses the script as its `-c` string, with the messages, line
// numbers and last exec that this has. With `eval`, all three would differ.
class WaitingShell {
 public:
  // `expected` runs BusyBox's ash or dash with `-c`. Throws if the shell does not come to wait.
  WaitingShell(wire::Start expected, const std::array<int, 3>& stdio);
  WaitingShell(const WaitingShell&) = delete;
  WaitingShell& operator=(const WaitingShell&) = delete;
  // Ends the shell, unless it has been given a script.
  ~WaitingShell();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // False if a shell started for this request could do anything else.
  bool try_run(const wire::Start& request);

 private:
  [[nodiscard]] bool fits(const wire::Start& request) const;
  void await_reader(const std::string& fifo);
  void end();

  wire::Start expected_;
  struct stat directory_ {};
  pid_t pid_ = 0;
  Fd profile_;
};

}  // namespace ironctl::guest
