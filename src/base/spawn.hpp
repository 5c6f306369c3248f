#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

namespace ironctl {

struct Spawn {
  std::string program;  // a path, or a name to look up in this process's PATH
  const std::vector<std::string>& argv;
  const std::vector<std::string>& environment;
  std::array<int, 3> stdio;
  bool new_session = false;
};

// Starts a child with every signal in its default state. The Error of a failed exec carries its errno.
pid_t spawn(const Spawn& request);

// As a shell reports a wait status: the code, or 128 plus the signal.
int exit_code_of(int wait_status);

}  // namespace ironctl
