#pragma once

#include "sandbox/command.hpp"
#include "sandbox/result.hpp"

namespace ironctl {

// One of the tools in guest/tools/tools.hpp that move files into or out of a writable root.
struct RootTool {
  std::vector<std::string> words;
  // Each is given a pipe, on a thread of its own.
  std::function<void(int fd)> write_input;
  std::function<void(int fd)> read_output;

  // As the guest's root, through `run`, which takes a command to its end. Throws what went wrong first.
  void run_by(const std::function<Result(Command)>& run) const;
};

}  // namespace ironctl
